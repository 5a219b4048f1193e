def test_the_varied_kernels_are_right_and_have_no_fault(import_benchmark):
    """They are realistic and correct, so they also guard against false alarms."""
    varied = import_benchmark("varied")
    for row in varied.ROWS:
        varied.first_launch(row, 48)  # asserts both
