package targets

import (
	"os/exec"
)

// Attend starts a command that is not the Keeper's: it stays in our process group,
// with our terminal, and what it leaves running outlives the run. But if this
// process dies before release is called, the command and its descendants are ended.
func (k *Keeper) Attend(cmd *exec.Cmd) (release func(), err error) {
	guests := newFamily(newFamilyID())
	cmd.Env = append(cmd.Environ(), guests.marker(0))
	k.watchdog.tell(order{Watch: guests.id})
	forget := func() { k.watchdog.tell(order{Spare: guests.id}) }
	letGo, err := startTied(cmd, guests.brand(0))
	if err != nil {
		forget()
		return nil, startError(cmd, err)
	}
	return func() {
		letGo()
		forget()
	}, nil
}

// Run attends a command to its end.
func (k *Keeper) Run(cmd *exec.Cmd) error {
	release, err := k.Attend(cmd)
	if err != nil {
		return err
	}
	defer release()
	return cmd.Wait()
}

// Adopt starts a command that stays in our process group, with our terminal, and that
// the caller waits for. What it leaves running is the owner's, and ends with the Keeper.
func (k *Keeper) Adopt(cmd *exec.Cmd, owner string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	number := k.family.number(owner)
	cmd.Env = append(cmd.Environ(), k.family.marker(number))
	if err := startGroup(cmd); err != nil {
		return startError(cmd, err)
	}
	if groupExists(cmd.Process.Pid) { // on Windows it leads a job
		k.family.groups[cmd.Process.Pid] = number
	} else {
		endGroup(cmd.Process.Pid)
	}
	return nil
}
