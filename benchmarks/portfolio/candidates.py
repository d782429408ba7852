"""The member settings that compete for a place in the portfolio. To try an idea, add it here.

With the variations of each learner, they are a few hundred.
"""

from outfold.learners.base import Learner
from outfold.learners.portfolio import RECIPES

CANDIDATES: dict[str, Learner] = {name: recipe.learner for name, recipe in RECIPES.items()}
