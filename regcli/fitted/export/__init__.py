"""A model as an equation, SQL or Python.

`forms` chooses the form. `equation` writes the linear predictors for a person to read. For code, `program`
turns the model into one expression of a row's cells, and a `Language` prints it: `python`, or `sql` with the
`sql_*` files, which make up for what the databases do not share.
"""
