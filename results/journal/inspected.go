package journal

// Inspected says how a server's message, a reply to Method or one of its own, fits its revision. Outcome is
// OK, Errored for a flaw that clients forgive, or Rejected for one that an official client refuses; Text
// has the flaw. Of the messages that fare alike, only the first has an event.
const Inspected Kind = "inspected"
