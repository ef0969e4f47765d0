"""Finding the Python state that a capture reads and writes.

Whatever a capture can reach is guarded, known not to change, or a reason to fall back:

- A Cell reports each access to its attributes.
- Other objects are guarded in the attributes that the code names, and containers in all that they hold. The code is
  every function in reach, special methods included. That may be a little more than ran, which costs a capture at worst.
- An object that gets to code which may use it in any way is guarded whole.
- An object that cannot be looked into, such as an iterator, makes the function fall back.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from sporax._src.compiler.python import kinds
from sporax._src.compiler.python.authorship import Authorship
from sporax._src.compiler.python.bytecode import MUTATORS, names_in
from sporax._src.compiler.python.kinds import MUTABLE, Reporting, attributes_of, classes_of, functions_in, is_users
from sporax._src.compiler.python.objects import (
    ANNOUNCED,
    CONTAINERS,
    behind_proxy,
    constructors_of,
    has_attributes,
    has_member,
    is_opaque,
    is_tag,
    lends_memory,
    parts_of,
    special_methods,
    unannounced_in,
    value_of,
)
from sporax._src.compiler.python.slots import (
    MISSING,
    PLAIN,
    Contents,
    Entry,
    Reading,
    Slot,
    Variable,
    closure_of,
    contents_of,
)
from sporax._src.core import context
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import Handle
from sporax._src.core.primitive import Primitive

RUNTIME = "_sporax_"  # the name under which converted code knows its runtime

_WHICH_ATTRIBUTES = "which attributes an object has"
_READ_BY = {id(os): os.environ, id(os.getenv): os.environ, id(context.get_context): context.options}


class Watcher:
    """The slots that one capture touched."""

    def __init__(self) -> None:
        self.slots: dict[Hashable, Slot] = {}
        self.read: dict[Slot, None] = {}  # those whose initial value the capture depends on, in order
        self.known: dict[int, Any] = {}  # objects that are older than the capture
        self.created: dict[int, Any] = {}  # Cells that are not, in order
        self.authorship = Authorship()
        self.freezes_chance = True
        self._assigned: dict[Slot, None] = {}
        self._imports: set[str] = set()
        self._followed: dict[int, Any] = {}  # the objects whose attributes are found by name
        self._attributes: dict[str, bool] = {}  # those names, with whether each is read and not only written
        self._done: dict[Hashable, Any] = {}

    def _is_new(self, task: str, *objects: Any) -> bool:
        key = task, *map(id, objects)
        is_new = key not in self._done
        self._done[key] = objects
        return is_new

    # Slots

    def _see_slot(self, key: Hashable, make: Callable[[], Slot], read: bool) -> Slot:
        slot = self.slots.get(key)
        if slot is None:
            slot = self.slots[key] = make()
        if not read:
            self._assigned[slot] = None
        elif slot not in self.read and slot.holds(slot.initial):
            self.read[slot] = None
            if not isinstance(slot, Contents):
                self.see(slot.initial, slot.name)
        return slot

    def see_creation(self, owner: Any) -> None:
        """Note a Cell made during the capture, whose attributes are no more than local variables."""
        self.created[id(owner)] = owner

    def see_attribute(self, owner: Any, name: str, *, read: bool = True) -> None:
        """Note that an attribute is about to be read or written."""
        members = [(kind, vars(kind).get(name, MISSING)) for kind in classes_of(owner)]
        is_older = id(owner) not in self.created
        if not read:
            self.authorship.names.add(name)
        in_slots = not isinstance(owner, type) and any(type(x) is types.MemberDescriptorType for _, x in members)
        if in_slots or isinstance(owner, threading.local):
            self._see_slot((id(owner), name), lambda: Variable(owner, name, name), read and is_older)
        elif not isinstance(owner, type) and attributes_of(owner) is not None:
            slot = self._see_slot((id(owner), name), lambda: Entry(owner, name), read and is_older)
            if name not in self._attributes and isinstance(slot.initial, MUTABLE):
                self.authorship.claim(slot.initial)  # it is our own code that uses it
        for kind, member in members:
            if is_users(kind):
                is_read = read or kind is not owner
                self._see_slot((id(kind), name), functools.partial(Entry, kind, name), is_read)
                if isinstance(member, property | functools.cached_property):
                    self._see_unconverted(functions_in(member), owner)
                if isinstance(member, functools.cached_property):
                    self.authorship.names.add(name)

    def see_global(self, scope: dict[str, Any], name: str, *, read: bool = True) -> None:
        """Note that a global variable is about to be read or written."""
        self._see_slot((id(scope), name), functools.partial(Entry, scope, name, scope), read)

    def see_lookup(self, owner: Any, name: Any, *, read: bool) -> None:
        """Note an attribute whose name the code has computed, as for `getattr`."""
        owner = behind_proxy(owner)
        if id(owner) in self._followed and isinstance(name, str):
            if name == "__dict__":
                self.see_handed_over(vars, [owner])
            elif not isinstance(owner, Handle) or not hasattr(type(owner), name) or is_tag(owner, name):
                self.see_attribute(owner, name, read=read)

    # Objects

    def see(self, x: Any, name: str = "an argument") -> None:
        """Note a value from before the capture, and whatever the capture could reach through it."""
        x = behind_proxy(x)
        if x is MISSING or isinstance(x, PLAIN) or id(x) in self.known:
            return
        self.known[id(x)] = x
        self.see(_READ_BY.get(id(x)), "the environment")
        if isinstance(x, Reporting):
            self._see_class_of(x)
            return
        if kinds.is_spent_by_reading(x):
            raise Uncapturable(f"{name} holds an iterator, which gives other items at each call")
        if isinstance(x, MUTABLE) or lends_memory(x):
            self._see_slot(id(x), lambda: contents_of(x, f"the contents of {name}"), read=True)
            if isinstance(x, collections.defaultdict):
                self.authorship.claim(x)  # reading it is enough to change it
        if isinstance(x, weakref.ref | contextvars.ContextVar):
            get = x if isinstance(x, weakref.ref) else functools.partial(x.get, MISSING)
            self._see_slot(id(x), lambda: Reading(name, get), read=True)
        if isinstance(x, types.FunctionType):
            self._see_function(x)
        for part in parts_of(x):
            self.see(part, name)
        if isinstance(x, Primitive):
            self.see(vars(x), f"the operator {x.name}")
            self.authorship.claim(vars(x))
        if has_attributes(x):
            self._follow(x)
            self._see_class_of(x)

    def _see_class_of(self, x: Any) -> None:
        """Note what can run on an object without being named: special methods, and those of a library's base class."""
        if isinstance(x, types.ModuleType):
            self._see_named(x, {"__getattr__": True})
            self._see_unconverted(functions_in(vars(x).get("__getattr__")), x)
        for kind in filter(is_users, dict.fromkeys([*classes_of(x), *type(x).__mro__])):
            self._follow(kind)
            for name, methods in special_methods(kind).items():
                self.see_attribute(kind, name)
                self._see_unconverted(() if name == "__call__" else methods, x)
        if not isinstance(x, Reporting | Handle | type):
            for name in kinds.names_used_by_libraries(classes_of(x)):
                if has_member(x, name):
                    self.see_attribute(x, name)
                    self.authorship.names.add(name)
                    self._see_whole_inside(value_of(x, name))

    def _follow(self, x: Any) -> None:
        if id(x) not in self._followed:
            self._followed[id(x)] = x
            self._see_named(x, dict(self._attributes))

    def _see_named(self, owner: Any, names: dict[str, bool]) -> None:
        is_bare = isinstance(owner, Handle | types.FunctionType)
        for name, read in names.items():
            if name in ANNOUNCED:
                continue
            if isinstance(owner, type) and id(owner) not in self.known and functions_in(value_of(owner, name)):
                continue  # a method, which is found through the object that it is called on
            is_assigned = name in self.authorship.names and not hasattr(object, name)
            is_assigned = is_assigned and not (is_bare and hasattr(type(owner), name))
            if (read or id(owner) in self.known) and (is_assigned or has_member(owner, name)):
                self.see_attribute(owner, name, read=read)

    def _see_absences(self) -> None:
        """Guard against an object getting an attribute that the code names, another class or another `__dict__`."""
        names = {name for name, read in self._attributes.items() if read and name[:2] != "__"}
        for owner in self._followed.values():
            own = attributes_of(owner)
            if own is not None and kinds.has_state(owner) and not isinstance(owner, Handle):
                absent = frozenset(name for name in names - own.keys() if (id(owner), name) not in self.slots)
                self.read[Reading(_WHICH_ATTRIBUTES, functools.partial(absent.isdisjoint, own))] = None
                if not isinstance(owner, type | types.ModuleType):
                    for get in (type, vars):
                        self.read[Reading("an object's class or __dict__", functools.partial(get, owner))] = None

    def see_whole(self, x: Any) -> None:
        """Note an object that gets to code which may read or change any part of it."""
        x = behind_proxy(x)
        if isinstance(x, PLAIN) or not self._is_new("whole", x):
            return
        parts, own = parts_of(x), attributes_of(x)
        if isinstance(x, types.FunctionType):
            self._see_unconverted([x], None)
        elif isinstance(x, types.MethodType):
            self._see_unconverted(functions_in(x.__func__), x.__self__)
            return
        elif id(x) in self._followed or (isinstance(x, Reporting) and id(x) in self.known):
            names = [*(own or ()), *(name for kind in classes_of(x) if is_users(kind) for name in vars(kind))]
            # A class's methods are left out, like an object's: following them all would walk a whole library.
            held = () if own is None or isinstance(x, type) else own
            for name in names:
                is_data = isinstance(name, str) and (name[:2] != "__" or name == "__repr__")
                if is_data and (name == "__repr__" or name in held or not functions_in(value_of(x, name))):
                    self.see_attribute(x, name)
                    parts.append(value_of(x, name))
            if own is not None:
                self.read[Reading(_WHICH_ATTRIBUTES, functools.partial(tuple, own))] = None
        elif own is not None and kinds.has_state(x):
            parts += own.values()  # it was made during the capture, but may hold what was not
        self.authorship.claim(x)
        for part in parts:
            self._see_whole_inside(part)

    def _see_whole_inside(self, x: Any) -> None:
        if not isinstance(x, Reporting | Handle | types.ModuleType | type):
            self.see_whole(x)

    # Code

    def see_call(self, function: types.FunctionType) -> None:
        """Note a function that is being called, which a lookup that we cannot follow may have produced."""
        if RUNTIME not in function.__code__.co_freevars:
            self.see(function)

    def _see_function(self, function: types.FunctionType) -> None:
        if not is_users(function):
            return
        names = names_in(function.__code__)
        assigned = names.stored - self.authorship.names
        self.authorship.names |= assigned
        self._imports |= names.imports
        fresh = {
            name: read or self._attributes.get(name, False)
            for name, read in names.attributes.items()
            if self._attributes.get(name) not in (True, read) or name in assigned
        }
        self._attributes |= fresh
        for owner in list(self._followed.values()):
            self._see_named(owner, fresh)
        for name, read in names.globals.items():
            self.see_global(function.__globals__, name, read=read)
        for name, cell in closure_of(function):
            self._see_slot(id(cell), functools.partial(Variable, cell, name), read=True)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            get = functools.partial(getattr, function, name)
            self._see_slot((id(function), name), functools.partial(Reading, f"the function's {name}", get), read=True)
        for name in names.imports:
            self.see(sys.modules.get(name))

    def _see_unconverted(self, functions: Iterable[types.FunctionType], subject: Any) -> None:
        """Note functions that run on `subject` as they are written, so that no call inside them is seen."""
        for function in functions:
            is_converted = RUNTIME in function.__code__.co_freevars
            if is_converted or not self._is_new("unconverted", function, subject):
                continue
            self.see(function)
            if not is_users(function):
                self._see_unconverted(functions_in(vars(function).get("__wrapped__")), subject)
                continue
            names = names_in(function.__code__)
            is_older = id(subject) in self.known or id(subject) in self._followed
            held = [name for name in names.attributes if is_older and has_member(subject, name)]
            for name in held:
                self.see_attribute(subject, name)
            reached = [*kinds.named_values(function), *(value_of(subject, name) for name in held)]
            for x in reached:
                self._see_unconverted(constructors_of(x) if isinstance(x, type) else functions_in(x), subject)
                if names.mutates:
                    self.authorship.claim_all(x)
            if names.mutates:
                self.authorship.claim_all(subject)
            if kinds.reflects(function):
                opens = "vars" in names.globals or "__dict__" in names.attributes
                if opens or not isinstance(subject, Reporting | Handle):
                    self.see_whole(subject)
                for x in reached:
                    if not callable(x):
                        self._see_whole_inside(x)

    def see_unconverted_call(self, function: Any, arguments: list[Any]) -> None:
        """Note the call of a user's class, or of a function that has no source."""
        if isinstance(function, type) and id(function) in self._followed:
            self.see(function)
        is_local_class = isinstance(function, type) and id(function) not in self.known
        functions = unannounced_in(function) if isinstance(function, type) else [function]
        for x in () if is_local_class else (None, *arguments):
            self._see_unconverted(functions, None if isinstance(x, PLAIN) else x)

    def see_library_call(self, function: Any) -> bool:
        """Note the call of a library's function, and tell whether it can be trusted with its arguments."""
        self.see(_READ_BY.get(id(function)), "the environment")
        if not self.freezes_chance and kinds.is_chance(function):
            raise Uncapturable("random numbers or the time must be fresh at each call")
        is_method = isinstance(function, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType)
        owner = function.__self__ if is_method else None
        if isinstance(owner, CONTAINERS):
            if function.__name__ in MUTATORS:
                self.authorship.claim(owner)
            return not isinstance(owner, np.ndarray)
        if isinstance(owner, threading.Event) and function.__name__ == "is_set":
            self._see_slot(id(owner), lambda: Reading("an Event", function), read=True)
        if isinstance(function, types.MethodType) and kinds.is_plain_call(function.__func__):
            return True
        if id(owner) in self.known and not isinstance(owner, type | types.ModuleType):
            if is_opaque(owner) and not kinds.is_surroundings(owner):
                raise Uncapturable(f"the state of a {type(owner).__name__} cannot be watched")
            self._see_whole_inside(owner)
        return kinds.is_plain_call(function)

    def see_handed_over(self, function: Any, arguments: list[Any]) -> None:
        """Note the arguments of a library's function that may do anything with them."""
        for x in arguments:
            if function in (vars, dir) or not isinstance(x, Reporting | Handle):
                self.see_whole(x)
            elif isinstance(x, Handle) and id(x) in self._followed:
                for name in [name for name in vars(x) if is_tag(x, name)]:
                    self.see_attribute(x, name)
            if isinstance(x, type) and id(x) in self._followed:
                self._see_methods(x)
            if id(x) in self.known and is_opaque(x) and not (callable(x) or kinds.is_surroundings(x)):
                raise Uncapturable(f"the state of a {type(x).__name__} cannot be watched")

    def _see_methods(self, kind: type) -> None:
        for name, member in list(vars(kind).items()):
            if functions_in(member) and name[:2] != "__":
                self.see_attribute(kind, name)
                self._see_whole_inside(member)

    # Writes

    def may_have_written(self, slot: Slot) -> bool:
        """Tell whether a change of a slot can be the capture's own, and need not be another thread's."""
        key: Hashable = id(slot.container) if isinstance(slot, Contents) else None
        if isinstance(slot, Entry | Variable):
            key = id(slot.owner) if isinstance(slot.owner, types.CellType) else (id(slot.owner), slot.key)
        self._claim_assigned_containers()
        return not isinstance(slot, Reading) and (self.slots.get(key) is not slot or self.authorship.covers(slot))

    def _claim_assigned_containers(self) -> None:
        for slot in self.slots.values():
            if getattr(slot, "key", None) in self.authorship.names:
                self.authorship.claim(slot.initial)  # as by `self.items += [x]`

    def was_read(self, slot: Slot) -> bool:
        """Tell whether the capture depends on what a slot held before."""
        return slot in self.read or id(getattr(slot, "owner", None)) in self.slots

    def undo(self) -> dict[Slot, Any]:
        """Put back every value that the capture changed, and return what it had changed them to."""
        older = [slot for slot in self.slots.values() if id(getattr(slot, "owner", None)) not in self.created]
        changed = [slot for slot in older if not isinstance(slot, Reading) and not slot.holds(slot.initial)]
        self._claim_assigned_containers()
        changes = {part: part.get() for slot in changed for part in self.authorship.own_parts(slot)}
        for slot in changes:
            slot.set(slot.initial)
        # A write of the value that was there already leaves no trace, but matters once that value is another.
        unchanged = [slot for slot in older if slot in self._assigned and slot not in changes]
        self.read |= dict.fromkeys(slot for slot in unchanged if slot.initial is not MISSING)
        return changes

    def finish(self) -> None:
        """Note what is known only after the code has run."""
        for name in list(self._imports):  # they may not have been loaded when their importer was first seen
            self.see(sys.modules.get(name))
        self._see_absences()
