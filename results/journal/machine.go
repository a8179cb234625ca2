package journal

// Hampered says that a limit of this machine, named in Text, may have failed any call.
const Hampered Kind = "hampered"
