"""An after-sales desk: four agents that hand a customer's conversation to each other, over a small order table.

    .venv/bin/python examples/after_sales.py [MODEL]

Try "Where is order O-7?", then "Please refund order O-9". A refund waits for your approval.
The orders are kept in orders.db, in the current folder.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing, suppress
from typing import Annotated

from prompt_toolkit import PromptSession
from pydantic import Field

from jiuwen_team import Member, Swarm, TeamError, TryAgain, tool

OrderId = Annotated[str, Field(pattern=r"^O-[0-9]{1,6}$")]
ORDERS = [
    ("O-7", "kettle", 39, "in transit", "Leipzig depot, due on Friday"),
    ("O-9", "desk lamp", 54, "delivered", "handed to the customer"),
]


def query(sql: str, *values: object) -> list[dict[str, object]]:
    with closing(sqlite3.connect("orders.db")) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item, euros, status, whereabouts)")
        db.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?, ?)", ORDERS)
        return [dict(row) for row in db.execute(sql, values)]


@tool(repeatable=True, scopes=["orders:read"])
def find_order(order_id: OrderId) -> dict[str, object]:
    """An order's item, price, status and whereabouts."""
    if not (rows := query("SELECT * FROM orders WHERE id = ?", order_id)):
        raise TryAgain(f"There is no order {order_id}. Ask the customer to check its id.")
    return rows[0]


@tool(approval="user", scopes=["orders:write"])
def refund(order_id: OrderId) -> str:
    """Refund an order that was delivered."""
    order = find_order(order_id)
    if not query(
        "UPDATE orders SET status = 'refunded' WHERE id = ? AND status = 'delivered' RETURNING id", order["id"]
    ):
        raise TryAgain(f"Order {order['id']} is {order['status']}, so it cannot be refunded.")
    return f"Refunded {order['euros']} euros for order {order['id']}."


@tool(repeatable=True)
def manual(item: str) -> str:
    """The troubleshooting page for an item."""
    pages = {"kettle": "220 to 240 V. If it does not heat, descale it.", "lamp": "Hold the switch for 5 s to reset it."}
    return next((page for name, page in pages.items() if name in item.lower()), f"Pages exist for: {', '.join(pages)}.")


AGENTS = [
    Member("front_desk", "Greets customers, and hands each request to the right specialist"),
    Member("logistics", "Tells customers where their orders are", tools=[find_order]),
    Member("refunds", "Refunds orders", tools=[find_order, refund]),
    Member("technical", "Helps when a product does not work", tools=[manual]),
]


async def ask(prompt: str) -> str:
    if sys.stdin.isatty():
        return await PromptSession[str]().prompt_async(prompt)
    return input(prompt)


async def main(model: str | None) -> None:
    async with Swarm(AGENTS, name="after-sales", model=model) as swarm:
        while message := await ask("customer> "):
            reply = await swarm.reply(message)
            while reply.status == "waiting":
                allowed = (await ask(f"{reply.reason} (y/n) ")).lower().startswith("y")
                reply = await (swarm.approve if allowed else swarm.deny)(request=reply.request)
            print(f"{reply.agent}: {reply.text}")


if __name__ == "__main__":
    try:
        with suppress(EOFError, KeyboardInterrupt):
            asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else None))
    except TeamError as error:
        sys.exit(str(error))
