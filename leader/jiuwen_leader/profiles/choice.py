"""Choosing an agent's profile by its model."""

from jiuwen_leader.profiles.default import LeaderProfile
from jiuwen_leader.profiles.small import SmallLeaderProfile
from jiuwen_teammate.models.model import Model
from jiuwen_teammate.profiles.choice import choose


def leader_profile(model: Model) -> LeaderProfile:
    return choose(model, default=LeaderProfile(), small=SmallLeaderProfile())
