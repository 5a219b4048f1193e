"""The kernel language in pyasc's spelling: it binds arguments and issues instruction records."""
