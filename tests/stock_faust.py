"""Faust as it comes, one small program for each of its traps. Arguments: trap, broker, topic."""

import asyncio
import os
import sys

import faust

trap, broker, name = sys.argv[1:]
app = faust.App(
    name,
    broker=f"kafka://{broker}",
    web_enabled=False,
    topic_disable_leader=True,
    stream_recovery_delay=0,
    stream_buffer_maxsize=8 if trap == "full_queue" else 4096,
)
topic = app.topic(name)


def done(number):
    # On a line of its own, whatever terminal codes Faust has left.
    os.write(1, f"\n{number}\n".encode())


async def forever():
    await asyncio.Event().wait()


async def raising(stream):
    async for event in stream:
        if event["id"] == 3:
            raise ValueError
        done(event["id"])


async def raising_in_a_batch(stream):
    async for batch in stream.take(5, within=1):
        if batch[0]["id"] == 0:
            raise ValueError
        for event in batch:
            done(event["id"])


async def raising_in_noack_take(stream):
    async for _ in stream.noack_take(2, within=1):
        raise ValueError


async def out_of_order(stream):
    async for event in stream:
        if event["id"] == 0:
            await forever()
        done(event["id"])


async def plain(stream):
    async for event in stream:
        done(event["id"])


async def failed_send(stream):
    async for event in stream:
        await app.send(f"{name}-out", value=event)


async def stuck(stream):
    async for event in stream:
        done(event["id"])
        await forever()


if trap == "full_queue":
    app.agent(app.topic(f"{name}-other"), name="other")(plain)
agent = globals()["stuck" if trap == "full_queue" else trap]
app.agent(topic, concurrency=2 if trap == "out_of_order" else 1)(agent)
faust.Worker(app, quiet=True, loglevel="error", redirect_stdouts=False).execute_from_commandline()
