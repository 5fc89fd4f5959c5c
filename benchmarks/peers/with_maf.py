"""Microsoft Agent Framework: a workflow with FileCheckpointStorage, which stores between layers."""

import httpx2
from agent_framework import Agent, Executor, FileCheckpointStorage, WorkflowBuilder, WorkflowContext, handler
from agent_framework.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from contest import SYSTEM, compete, write_file
from rig.workloads import MODEL


class Start(Executor):
    @handler
    async def go(self, message: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(message)


class Step(Executor):
    def __init__(self, task, agent, order):
        super().__init__(id=task.id)
        self._task, self._agent, self._order = task, agent, order

    @handler
    async def go(self, message: str | list[str], ctx: WorkflowContext[str, str]) -> None:
        prompt = self._task.prompt(self._order.run, [message] if isinstance(message, str) else message)
        if self._order.stream:
            response = await self._agent.run(prompt, stream=True).get_final_response()
        else:
            response = await self._agent.run(prompt)
        await ctx.send_message(response.text)
        await ctx.yield_output(response.text)


async def build(order, closing):
    # A workflow has no cap of its own, so the connections are capped.
    http = DefaultAsyncHttpxClient(limits=httpx2.Limits(max_connections=order.cap)) if order.cap else None
    client = OpenAIChatCompletionClient(model=MODEL, async_client=AsyncOpenAI(http_client=http))
    agent = Agent(client=client, instructions=SYSTEM, tools=[write_file])
    storage = FileCheckpointStorage(f"{order.folder}/checkpoints")
    start, steps = Start(id="start"), {task.id: Step(task, agent, order) for task in order.tasks}
    builder = WorkflowBuilder(name=order.run, start_executor=start, checkpoint_storage=storage, max_iterations=200)
    for task in order.tasks:
        before = [steps[id] for id in task.depends_on] or [start]
        if len(before) > 1:
            builder.add_fan_in_edges(before, steps[task.id])
        else:
            builder.add_edge(before[0], steps[task.id])
    workflow = builder.build()

    async def resume():
        await workflow.run(checkpoint_id=(await storage.get_latest(workflow_name=order.run)).checkpoint_id)

    return resume if order.resume else lambda: workflow.run("go")


compete(build)
