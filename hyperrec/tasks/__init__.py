"""Tasks turn training data into hypergraphs. Nothing here imports torch."""

from hyperrec.tasks.attributes import Bins, Category, Tags
from hyperrec.tasks.base import Task, task
from hyperrec.tasks.compile import CompiledTask, compile_tasks
from hyperrec.tasks.defaults import default_tasks, unused_tables
from hyperrec.tasks.interactions import Interactions
from hyperrec.tasks.memberships import Memberships
from hyperrec.tasks.sequences import Neighbours, Sessions, Windows
from hyperrec.tasks.shuffled import Shuffled
from hyperrec.tasks.tables import MembershipTable, Relation
from hyperrec.tasks.words import ReviewWords, Words

__all__ = [
    "Bins",
    "Category",
    "CompiledTask",
    "Interactions",
    "MembershipTable",
    "Memberships",
    "Neighbours",
    "Relation",
    "ReviewWords",
    "Sessions",
    "Shuffled",
    "Tags",
    "Task",
    "Windows",
    "Words",
    "compile_tasks",
    "default_tasks",
    "task",
    "unused_tables",
]
