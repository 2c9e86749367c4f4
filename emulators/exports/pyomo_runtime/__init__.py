"""The code that builds a Pyomo block from a `Plan`.

An exported file is the concatenated text of these modules and one plan. They therefore import only
NumPy, Pyomo and each other, and use no syntax newer than Python 3.11.
"""
