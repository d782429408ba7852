import re
from html.parser import HTMLParser
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import LinearSVC

from outfold import AutoStackRegressor, StackerClassifier, StackSearchClassifier
from outfold.cli.demo import generated_flats
from outfold.report import write_report

ODD_NAMES = [
    "<img src=x onerror=alert(1)>",
    r"$\frac{a$ & $b$",
    "_hidden",
    "価格 Ελλάδα שלום",
    "long" * 40,
]


class Page(HTMLParser):
    """A report's text and table rows, by the id of each part."""

    def __init__(self, path):
        super().__init__()
        self.path, self.html = path, path.read_text(encoding="utf-8")
        self.tags, self._text, self.rows = [], {}, {}
        self._part, self._cell = "", None
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag in ("header", "section"):
            self._part = dict(attributes)["id"]
        if tag == "tr":
            self.rows.setdefault(self._part, []).append([])
        if tag in ("td", "th"):
            self._cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[self._part][-1].append(" ".join(self._cell.split()))
            self._cell = None

    def handle_data(self, data):
        data = data.replace("\N{MINUS SIGN}", "-")
        self._text[self._part] = self._text.get(self._part, "") + data
        if self._cell is not None:
            self._cell += data

    def text(self, part):
        return " ".join(self._text[part].split())

    def column(self, part, position):
        """One column of figures, by the name that opens each row."""
        return {row[0]: float(row[position].replace(",", "")) for row in self.rows[part][1:]}

    @property
    def scores(self):
        """The stack's, the best member's and the baseline's."""
        found = re.findall(r'class="value">([^<\s]+)', self.html.replace("\N{MINUS SIGN}", "-"))
        return [float(each.replace(",", "")) for each in found]


class Case(NamedTuple):
    model: Any
    X: Any
    y: Any
    page: Page


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    def write(model, *test_rows, **options):
        path = tmp_path_factory.mktemp("report") / "report.html"
        write_report(model, path, *test_rows, **options)
        return Page(path)

    return write


@pytest.fixture(scope="session")
def case_of(report):
    """Fit on the first half of the rows, and report on the second."""

    def fit(model, X, y):
        half = X.shape[0] // 2
        model.set_params(n_jobs=1).fit(X[:half], y[:half])
        return Case(model, X[half:], y[half:], report(model, X[half:], y[half:]))

    return fit


@pytest.fixture(scope="session")
def regression(case_of):
    flats = generated_flats(600)
    model = AutoStackRegressor(None, cv=2, learners=["linear", "lightgbm"], target_transform="log")
    return case_of(model, flats.drop(columns="rent"), flats["rent"])


@pytest.fixture(scope="session")
def binary(case_of):
    """The rare class comes first, and the cut between the classes is tuned."""
    X, y = make_classification(800, 5, n_informative=3, weights=[0.75], random_state=0)
    members = {"logit": LogisticRegression(), "knn": KNeighborsClassifier(9), "svm": LinearSVC()}
    model = StackSearchClassifier(members, scoring="f1", cv=2, selection_cv=2)
    return case_of(model, X, pd.Series(np.array(["stays", "leaves"])[y], name="churn"))


@pytest.fixture(scope="session")
def multiclass(case_of):
    """Every name that a user can choose is an odd one."""
    X, y = make_classification(
        500, 5, n_informative=5, n_redundant=0, n_classes=5, n_clusters_per_class=1, random_state=0
    )
    members = [LogisticRegression(), GaussianNB(), KNeighborsClassifier(), GaussianNB()]
    members = dict(zip(ODD_NAMES, [*members, KNeighborsClassifier(20)], strict=True))
    model = StackerClassifier(members, cv=2, blender=LogisticRegression())
    y = pd.Series(np.array(ODD_NAMES)[y], name="</title><script>")
    return case_of(model, pd.DataFrame(X, columns=ODD_NAMES), y)


@pytest.fixture
def odd_names():
    return ODD_NAMES


@pytest.fixture
def regressors():
    return {"linear": LinearRegression(), "knn": KNeighborsRegressor()}
