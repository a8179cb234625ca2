package journal

// ServerExited says that a process of Upstream ended, though neither a fault nor its
// client asked it to. It has PID, and in Text the status, a line break and the end of its stderr.
const ServerExited Kind = "server-exited"
