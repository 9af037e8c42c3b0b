"""`--method tree`: ImbTree's automatic growth."""

from rulec.base import progress
from rulec.learners.task import Learned, Task
from rulec.learners.tree.growing import Growth
from rulec.learners.tree.nodes import Tree
from rulec.learners.tree.options import TreeOptions
from rulec.learners.tree.rules import listed_leaves, tree_program
from rulec.learners.tree.splitting import Splitter


def learn(task: Task, options: TreeOptions) -> Learned:
    with progress.stage("growing the tree"):
        tree = grow(task, options)
    return Learned(tree_program(tree, listed_leaves(tree, task), task), task.model)


def grow(task: Task, options: TreeOptions) -> Tree:
    """A finished tree, within the task's limits on rules and conditions."""
    return Growth.start(Splitter(task, options)).finished()
