"""OpenAI Agents: a SQLiteSession for each task. It has no DAG, so scheduling and the skip after a restart are ours.

Its swarm runs with no storage, which makes it the fastest handoff to compare with.
"""

from contextlib import closing as closed

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from contest import SYSTEM, compete, dataflow, write_file
from rig.workloads import MODEL

set_tracing_disabled(True)


async def build(order, closing):
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI())
    agent = Agent(name="worker", instructions=SYSTEM, tools=[function_tool(write_file)], model=model)

    async def run_task(task, prompt):
        with closed(SQLiteSession(task.id, f"{order.folder}/sessions.db")) as session:
            if order.resume and (items := await session.get_items()):
                if items[-1].get("role") == "assistant":
                    return items[-1]["content"][0]["text"]
                prompt = []  # carry on from the stored history
            if not order.stream:
                return (await Runner.run(agent, prompt, session=session)).final_output
            result = Runner.run_streamed(agent, prompt, session=session)
            async for _ in result.stream_events():
                pass
            return result.final_output

    return lambda: dataflow(order, run_task)


async def build_swarm(order, closing):
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI())
    alice, bob = (Agent(name=name, instructions=SYSTEM, model=model) for name in ("alice", "bob"))
    alice.handoffs, bob.handoffs = [bob], [alice]
    return lambda: Runner.run(alice, order.message, max_turns=order.handoffs + 1)


compete(build, build_swarm)
