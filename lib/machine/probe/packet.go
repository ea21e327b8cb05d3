package probe

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
)

// An echo packet is, in order: the magic, the format version, the kind, the
// call-back's outcome, a nonce of 8 bytes, zeros up to the size under test, and
// the first 16 bytes of an HMAC-SHA256 of all that under the cluster's key.
const (
	magic         = "LEAD"
	packetVersion = 1
	headerSize    = len(magic) + 3 + 8
	macSize       = 16
	leastPacket   = headerSize + macSize
)

type packetKind byte

const (
	plainRequest packetKind = iota + 1
	// callBackRequest also asks whether the responder can open the sender's kubelet port.
	callBackRequest
	reply
)

var errForeignPacket = errors.New("not an echo packet of this cluster")

type packet struct {
	kind     packetKind
	callBack Outcome
	nonce    uint64
}

func (p packet) seal(key []byte, size int) []byte {
	data := make([]byte, 0, max(size, leastPacket))
	data = append(data, magic...)
	data = append(data, packetVersion, byte(p.kind), byte(p.callBack))
	data = binary.BigEndian.AppendUint64(data, p.nonce)
	data = data[:cap(data)-macSize]
	return append(data, sign(key, data)...)
}

func openPacket(key, data []byte) (packet, error) {
	if len(data) < leastPacket || string(data[:len(magic)]) != magic || data[len(magic)] != packetVersion {
		return packet{}, errForeignPacket
	}
	body, mac := data[:len(data)-macSize], data[len(data)-macSize:]
	if !hmac.Equal(mac, sign(key, body)) {
		return packet{}, errForeignPacket
	}
	fields := body[len(magic)+1:]
	return packet{kind: packetKind(fields[0]), callBack: Outcome(fields[1]), nonce: binary.BigEndian.Uint64(fields[2:])}, nil
}

func sign(key, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil)[:macSize]
}
