"""Pictures of the UB, of tilings, of the pipes over time, and of sweeps."""
