package targets

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// ownerBits is the part of a brand that numbers the owner; the rest is the family's id.
const ownerBits = 20

const markerName = "MCPQUAKE_KEEPER_"

// A family recognises the processes of one Keeper. No single sign is enough: a
// descendant can leave its process group, start with an empty environment, and
// outlive its parent. So it goes by the group, an environment marker, a brand
// that the kernel hands down (on Linux), and ancestry. On Windows the group is a job, which nothing leaves.
type family struct {
	id     uint64
	owners []string    // an owner's number is its index
	groups map[int]int // process group to owner's number
}

func newFamilyID() uint64 { return rand.Uint64N(1<<40) + 1<<40 }

func newFamily(id uint64) family { return family{id: id, groups: map[int]int{}} }

// number gives an owner its number.
func (f *family) number(owner string) int {
	if n := slices.Index(f.owners, owner); n >= 0 {
		return n
	}
	f.owners = append(f.owners, owner)
	return len(f.owners) - 1
}

// The id is in the variable's name, so that the marks of nested Keepers add up.
func (f *family) markerPrefix() string    { return fmt.Sprintf("%s%X=", markerName, f.id) }
func (f *family) marker(owner int) string { return f.markerPrefix() + strconv.Itoa(owner) }
func (f *family) brand(owner int) uint64  { return f.id<<ownerBits | uint64(owner) }

// ownerOf reads the signs that pid itself carries.
func (f *family) ownerOf(t table, pid int) (owner int, ours bool) {
	if owner, ours = f.groups[t.groupOf(pid)]; ours {
		return owner, true
	}
	if b := brandOf(pid); b>>ownerBits == f.id {
		return int(b & (1<<ownerBits - 1)), true
	}
	prefix := f.markerPrefix()
	for _, entry := range environOf(t, pid) {
		if value, ok := strings.CutPrefix(entry, prefix); ok {
			owner, err := strconv.Atoi(value)
			return owner, err == nil
		}
	}
	return 0, false
}

func (f *family) members(t table, wanted func(owner int) bool) []int {
	var marked []int
	for _, pid := range t.pids {
		if owner, ours := f.ownerOf(t, pid); ours && wanted(owner) {
			marked = append(marked, pid)
		}
	}
	return t.withDescendants(marked)
}

func (f *family) everyone(t table) []int { return f.members(t, func(int) bool { return true }) }

func (f *family) ownedBy(t table, name string) []int {
	number := slices.Index(f.owners, name)
	return f.members(t, func(owner int) bool { return owner == number })
}
