"""CrewAI: a Flow with @persist on SQLite. The cap, and the skip of finished tasks after a restart, are ours."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from crewai import LLM, Agent
from crewai.flow.flow import Flow, and_, listen, start
from crewai.flow.persistence import SQLiteFlowPersistence, persist
from crewai.tools import BaseTool

from contest import SYSTEM, compete, write, write_file
from rig.workloads import MODEL

THREADS = ThreadPoolExecutor(64)  # its model calls run in the loop's pool, which by default would hold it back


class WriteFile(BaseTool):
    name: str = "write_file"
    description: str = write_file.__doc__

    def _run(self, path: str, content: str) -> str:
        return write(path, content)


async def build(order, closing):
    asyncio.get_running_loop().set_default_executor(THREADS)
    llm, slots = LLM(model=MODEL, provider="openai", stream=order.stream), asyncio.Semaphore(order.slots)

    def method(task):
        async def run(self):
            if task.id not in self.state:
                prompt = task.prompt(order.run, [self.state[id] for id in task.depends_on])
                async with slots:
                    agent = Agent(role="worker", goal="Do the task.", backstory=SYSTEM, llm=llm, tools=[WriteFile()])
                    self.state[task.id] = (await agent.kickoff_async(prompt)).raw
            return self.state[task.id]

        run.__name__ = task.id
        return (listen(and_(*task.depends_on)) if task.depends_on else start())(run)

    dag = type(Flow)("Dag", (Flow,), {"__module__": __name__, **{task.id: method(task) for task in order.tasks}})
    flow = persist(SQLiteFlowPersistence(f"{order.folder}/flows.db"))(dag)(suppress_flow_events=True)
    return lambda: flow.kickoff_async(inputs={"id": order.run})


compete(build)
