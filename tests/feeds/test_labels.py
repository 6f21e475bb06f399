import pandas as pd

from feeds.labels import read_labels


def test_one_sector_has_one_spelling():
    given = ["Énergie", "Énergie", "E\u0301nergie", "ÉNERGIE.", "Tech ", "tech.", "Tech", None]
    labels, _ = read_labels(
        dict(zip("ABCDEFGH", given, strict=True)), pd.Index(list("ABCDEFGH")), None
    )
    assert labels.value_counts().to_dict() == {"Énergie": 4, "Tech": 3}
