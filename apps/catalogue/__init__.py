"""Apps: how to sign in to a service, its events and its actions, as data. Built in, or imported by an account."""
