"""The data that a chart shows."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

Kind = Literal["bar", "line", "pie", "scatter"]

LARGEST_VALUE = 1e18


class Series(BaseModel):
    """A named row of numbers, one for each label."""

    name: str
    values: list[float]


class Chart(NamedTuple):
    kind: Kind
    title: str
    labels: list[str]
    series: list[Series]
    source: str
    x_label: str
    y_label: str

    @property
    def text(self) -> str:
        names = [one.name for one in self.series]
        return " ".join([self.title, *self.labels, *names, self.source, self.x_label, self.y_label])

    @property
    def numeric_labels(self) -> list[float] | None:
        """The labels as numbers, if they all are."""
        try:
            numbers = [float(label.replace(",", "")) for label in self.labels]
        except ValueError:
            return None
        return numbers if all(abs(number) <= LARGEST_VALUE for number in numbers) else None
