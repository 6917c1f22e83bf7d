"""A small study on the simulated marketplace, with judges and mishaps written for it."""
