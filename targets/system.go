package targets

// What differs between systems is in the os_*.go files. Each system has these:
//
//	snapshot()                  the process table, with each process's parent and group
//	stateOf(pid)                gone, zombie, halted or running
//	CPUTime, reapedCPU, memory  what a process takes
//	environOf(t, pid)           the environment that may hold a Keeper's marker
//	send(pid, kind)             a signal; noSIGTERM says why one of them is missing
//	startGroup(cmd)             starts a command so that its descendants can be told
//	startTied(cmd, brand)       starts one that ends with us, until it is let go
//	groupExists, endGroup       the life of such a group
//	handDown(cmd, files)        further files for a child, which ExtraFile finds again
//	Become(argv, env)           runs another program in this one's place
//	OpenFilesLimit()            how many descriptors a process may have
//	RemoveFolder(dir)           removes a temporary folder
//	listenBacklog()             how many connections may wait to be accepted
//
// A group is a process group on Unix, and a job object on Windows.
