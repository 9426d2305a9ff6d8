"""Small data sets that are legal, hostile on purpose, and the same for the same seed.

generator = PostgresGenerator(connection, hints=[sql])   # or tables=["orders"]
for data in itertools.islice(generator.data_sets(seed=0), 50):
    with generator.rolled_back():
        generator.load(data)
        ...
witness = generator.sql(generator.shrink(data, still_fails))
"""
