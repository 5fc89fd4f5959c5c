"""Choosing an agent's profile by its model."""

from typing import TypeVar

from jiuwen_teammate.models.model import Model
from jiuwen_teammate.profiles.default import TeammateProfile
from jiuwen_teammate.profiles.small import SmallTeammateProfile

T = TypeVar("T")


def choose(model: Model, *, default: T, small: T) -> T:
    """Return the profile that suits a model. No other code above the models asks whether one is small."""
    return small if model.small else default


def teammate_profile(model: Model) -> TeammateProfile:
    return choose(model, default=TeammateProfile(), small=SmallTeammateProfile())
