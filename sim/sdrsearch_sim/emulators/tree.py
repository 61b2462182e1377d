"""IIO devices, channels and attributes, as an emulator offers them."""

import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol
from xml.etree import ElementTree


@dataclass
class Value:
    """One attribute."""

    text: str = "0"
    on_write: Callable[[str], object] | None = None
    """Checks and acts. What it returns, unless None, is stored in place of what was written."""
    on_read: Callable[[], object] | None = None

    def read(self) -> str:
        return str(self.on_read()) if self.on_read else self.text

    def write(self, text: str) -> None:
        stored = self.on_write(text) if self.on_write else None
        self.text = text if stored is None else str(stored)


def plain(names: str = "", **texts: object) -> dict[str, Value]:
    """Attributes that only hold what is written: the named ones start at 0."""
    return {
        name: Value(str(text)) for name, text in (dict.fromkeys(names.split(), 0) | texts).items()
    }


def number_within(text: str, low: float, high: float) -> float:
    number = float(text.removesuffix("dB"))
    if not low <= number <= high:
        raise OSError(errno.EINVAL, "out of range")
    return number


def one_of(choices: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if text not in choices.split():
            raise OSError(errno.EINVAL, "no such choice")

    return check


@dataclass
class Channel:
    id: str
    output: bool
    values: dict[str, Value]
    name: str | None = None
    scan_index: int | None = None


class Buffers(Protocol):
    """A device's samples. `mask` has a bit for each scan element that is enabled."""

    def set_count(self, count: int) -> None: ...

    def open(self, samples: int, mask: int) -> None: ...

    def read(self) -> bytes: ...

    def close(self) -> None: ...


@dataclass
class IioDevice:
    name: str
    channels: list[Channel] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    debug: dict[str, Value] = field(default_factory=dict)
    label: str | None = None
    buffers: Buffers | None = None

    def channel(self, id: str, output: bool = False) -> dict[str, Value]:
        return {(c.id, c.output): c.values for c in self.channels}[id, output]


def _add_attributes(parent: ElementTree.Element, tag: str, names: Iterable[str]) -> None:
    for name in names:
        ElementTree.SubElement(parent, tag, name=name)


# libiio validates a context against the document type that comes with it.
_ELEMENTS = {
    "context": ("(context-attribute|device)*", "name description"),
    "context-attribute": ("EMPTY", "name value"),
    "device": ("(channel|attribute|debug-attribute)*", "id name label"),
    "channel": ("(scan-element|attribute)*", "id type name"),
    "scan-element": ("EMPTY", "index format"),
    "attribute": ("EMPTY", "name"),
    "debug-attribute": ("EMPTY", "name"),
}
_DOCUMENT_TYPE = "".join(
    f"<!ELEMENT {tag} {content}>"
    + "".join(f"<!ATTLIST {tag} {key} CDATA #IMPLIED>" for key in keys.split())
    for tag, (content, keys) in _ELEMENTS.items()
)


def context_xml(devices: dict[str, IioDevice], details: dict[str, str]) -> str:
    context = ElementTree.Element("context", name="network", description="sdrsearch emulator")
    for name, text in details.items():
        ElementTree.SubElement(context, "context-attribute", name=name, value=text)
    for id, device in devices.items():
        node = ElementTree.SubElement(context, "device", id=id, name=device.name)
        if device.label:
            node.set("label", device.label)
        for channel in device.channels:
            kind = "output" if channel.output else "input"
            child = ElementTree.SubElement(node, "channel", id=channel.id, type=kind)
            if channel.name:
                child.set("name", channel.name)
            if channel.scan_index is not None:
                form = f"le:S{16 if channel.output else 12}/16>>0"
                ElementTree.SubElement(
                    child, "scan-element", index=str(channel.scan_index), format=form
                )
            _add_attributes(child, "attribute", channel.values)
        _add_attributes(node, "attribute", device.values)
        _add_attributes(node, "debug-attribute", device.debug)
    body = ElementTree.tostring(context, "unicode")
    return f'<?xml version="1.0" encoding="utf-8"?><!DOCTYPE context [{_DOCUMENT_TYPE}]>{body}'
