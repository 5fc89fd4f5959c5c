"""Jiuwen Team. The clock holds all of `Team.run`: making the team's folder and log, checking the plan, the tasks,
the leader's answer, the memory extraction, and closing."""

from pathlib import Path

from contest import compete
from rig import ours


async def build(order, closing):
    team = ours.team_in(Path(order.folder), bus=order.bus, parallel=order.slots)
    arguments = ours.order(order.run, order.tasks)

    async def run():
        ours.require_done(await (team.resume() if order.resume else team.run(**arguments)))

    return run


async def build_swarm(order, closing):
    swarm = await closing.enter_async_context(ours.swarm_in(Path(order.folder), order.bus))
    return lambda: swarm.reply(order.message)


compete(build, build_swarm)
