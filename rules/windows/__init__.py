"""Works out which maintenance windows are in force for a schedule, now or at another time."""

from .history import Cover, Period, Span, WindowRevision, Windows

__all__ = ["Cover", "Period", "Span", "WindowRevision", "Windows"]
