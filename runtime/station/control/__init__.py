"""How other processes watch and steer `exine run`, through files in the data folder.

Only the standard library is imported here, so that `exine status` answers at once.
"""
