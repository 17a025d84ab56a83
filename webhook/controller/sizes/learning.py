"""Connects the parts of learning to the controller."""

from functools import partial

from webhook.cluster.retry import keep_trying
from webhook.controller.context import Context
from webhook.controller.sizes.node_kinds import NodeKinds
from webhook.controller.sizes.sampler import Sampler
from webhook.controller.sizes.writer import Writer


def learn_sizes(context: Context, interval: float) -> Sampler:
    """`interval` is the seconds between samples, and between routine writes."""
    writer = Writer(context, interval)
    sampler = Sampler(context, interval, writer.add)
    node_kinds = NodeKinds(context, interval, writer.published)
    context.loops += [
        writer.published.run,
        partial(keep_trying, sampler.step, "sampling jobs"),
        partial(keep_trying, writer.step, "storing sizes"),
        partial(keep_trying, node_kinds.step, "storing the kinds of node"),
    ]
    context.at_stop.append(writer.flush)
    return sampler
