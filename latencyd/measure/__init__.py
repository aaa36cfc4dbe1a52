"""One measurement from start to finish, for the command line and the daemon."""
