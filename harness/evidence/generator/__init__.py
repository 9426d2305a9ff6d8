"""Small data sets that are legal, full of edge cases, and the same for the same seed.

`space.gather` works out the values that each column may take. `drafts.draft` proposes a data set from them,
`drafts.mutate` a neighbour of one, and `shrinking.shrink` cuts one down. Each dialect's generator loads them.
"""
