from xml.sax.saxutils import escape

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built, but only their texts are written, since layout takes most of the time."""

    def write_labels(figure, file, **options):
        labels = [t for ax in figure.axes for t in (ax.xaxis.label, ax.yaxis.label, *ax.texts)]
        labels = " ".join(label.get_text() for label in labels)
        file.write(f"<svg>{escape(labels)}</svg>".encode())

    monkeypatch.setattr(Figure, "savefig", write_labels)
