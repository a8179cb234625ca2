package results

import (
	"errors"
	"os"
)

const stderrSuffix = ".stderr.log"

// AddStderr adds to NAME.stderr.log, which holds what the servers of some arms wrote there.
func (f *Folder) AddStderr(name, text string) error {
	file, err := os.OpenFile(f.armFile(name, stderrSuffix), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
