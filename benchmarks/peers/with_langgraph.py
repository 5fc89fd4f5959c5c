"""LangGraph: a StateGraph with the SQLite checkpointer, and langgraph-swarm with the same."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph_swarm import create_handoff_tool, create_swarm

from contest import SYSTEM, compete, write_file
from rig.workloads import MODEL


class State(TypedDict):
    results: Annotated[dict, operator.or_]


async def runner(builder, order, closing, start):
    saver = await closing.enter_async_context(AsyncSqliteSaver.from_conn_string("checkpoints.db"))
    graph = builder.compile(checkpointer=saver)
    config = {"configurable": {"thread_id": order.run}} | ({"max_concurrency": order.cap} if order.cap else {})
    return lambda: graph.ainvoke(None if order.resume else start, config)


async def build(order, closing):
    model = ChatOpenAI(model=MODEL, **({"streaming": True} if order.stream else {}))
    agent = create_agent(model, [write_file], system_prompt=SYSTEM)

    def node(task):
        async def run(state):  # the agent is a subgraph, so each of its steps is stored too
            prompt = task.prompt(order.run, [state["results"][id] for id in task.depends_on])
            answer = await agent.ainvoke({"messages": [("user", prompt)]})
            return {"results": {task.id: answer["messages"][-1].content}}

        return run

    builder = StateGraph(State)
    for task in order.tasks:
        before = list(task.depends_on) or [START]
        builder.add_node(task.id, node(task))
        builder.add_edge(before if len(before) > 1 else before[0], task.id)
    return await runner(builder, order, closing, {"results": {}})


async def build_swarm(order, closing):
    model = ChatOpenAI(model=MODEL)
    agents = [
        create_agent(model, [create_handoff_tool(agent_name=other)], system_prompt=SYSTEM, name=name)
        for name, other in (("alice", "bob"), ("bob", "alice"))
    ]
    builder = create_swarm(agents, default_active_agent="alice")
    return await runner(builder, order, closing, {"messages": [("user", order.message)]})


compete(build, build_swarm)
