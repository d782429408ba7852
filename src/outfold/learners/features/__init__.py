"""Features that a learner derives inside its fold.

Each `fit` returns the fitted object and the features of the training rows. Where a feature reads
labels, those come from inner folds, so that no row's feature has seen that row's label.
"""
