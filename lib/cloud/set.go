package cloud

import (
	"math/big"
	"math/bits"
)

// set holds indexes of hosts, a bit each, so that a rule is tried against all peers at once.
type set struct{ *big.Int }

func newSet(members ...int) set {
	s := set{new(big.Int)}
	for _, member := range members {
		s.add(member)
	}
	return s
}

func (s set) add(i int)        { s.SetBit(s.Int, i, 1) }
func (s set) addAll(other set) { s.Or(s.Int, other.Int) }
func (s set) has(i int) bool   { return s.Bit(i) == 1 }

func (s set) clone() set            { return set{new(big.Int).Set(s.Int)} }
func (s set) and(other set) set     { return set{new(big.Int).And(s.Int, other.Int)} }
func (s set) without(other set) set { return set{new(big.Int).AndNot(s.Int, other.Int)} }

// meets allocates nothing, since it runs for each rule and range of ports.
func (s set) meets(other set) bool {
	these, those := s.Bits(), other.Bits()
	for i := range min(len(these), len(those)) {
		if these[i]&those[i] != 0 {
			return true
		}
	}
	return false
}

func (s set) members() []int {
	var members []int
	for i, word := range s.Bits() {
		for ; word != 0; word &= word - 1 {
			members = append(members, i*bits.UintSize+bits.TrailingZeros(uint(word)))
		}
	}
	return members
}
