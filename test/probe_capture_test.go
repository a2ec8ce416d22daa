//go:build interop

package test

// This file counts the probe's traffic in a pcap file, with none of the probe's code.

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// capturedRow is what passed between a publisher's CONNACK and its DISCONNECT or end mark.
type capturedRow struct{ connectBytes, bytes, packets, segments, retransmissions int }

type capturedSegment struct {
	fromClient bool
	offset     int // of its data in that direction's stream
	size       int
	resent     bool
}

// capturedStream is one direction of a connection.
type capturedStream struct {
	start uint32
	data  []byte
}

type capturedConnection struct {
	up, down capturedStream
	segments []capturedSegment
}

// readCapturedRows returns a row for each publisher with a persistent session whose last message is in the file.
func readCapturedRows(t *testing.T, path string) (rows []capturedRow) {
	for _, c := range readConnections(t, path) {
		if row, ok := c.row(); ok {
			rows = append(rows, row)
		}
	}
	return rows
}

func readConnections(t *testing.T, path string) (connections []*capturedConnection) {
	const fileHeader, recordHeader, ethernet, brokerPort, synFlag = 24, 16, 14, 1883, 0x02
	file, err := os.ReadFile(path)
	assert.NoError(t, err)
	byPort := map[uint16]*capturedConnection{}
	for file = file[min(len(file), fileHeader):]; len(file) >= recordHeader; {
		end := recordHeader + int(binary.NativeEndian.Uint32(file[8:]))
		if end > len(file) {
			break
		}
		ip := file[recordHeader+ethernet : end]
		file = file[end:]
		tcp := ip[4*(ip[0]&0x0f) : binary.BigEndian.Uint16(ip[2:])]
		from, to, seq := binary.BigEndian.Uint16(tcp), binary.BigEndian.Uint16(tcp[2:]), binary.BigEndian.Uint32(tcp[4:])
		fromClient, syn := to == brokerPort, tcp[13]&synFlag != 0
		port := from + to - brokerPort
		if fromClient && syn && (byPort[port] == nil || byPort[port].up.start != seq+1) {
			byPort[port] = &capturedConnection{}
			connections = append(connections, byPort[port])
		}
		byPort[port].add(fromClient, syn, seq, tcp[4*(tcp[12]>>4):])
	}
	return connections
}

func (c *capturedConnection) add(fromClient, syn bool, seq uint32, data []byte) {
	stream := &c.down
	if fromClient {
		stream = &c.up
	}
	if syn {
		stream.start = seq + 1
	}
	s := capturedSegment{fromClient: fromClient, size: len(data)}
	if len(data) > 0 {
		s.offset = int(seq - stream.start)
		s.resent = s.offset < len(stream.data)
		stream.data = append(stream.data, make([]byte, max(0, s.offset+len(data)-len(stream.data)))...)
		copy(stream.data[s.offset:], data)
	}
	c.segments = append(c.segments, s)
}

// packets splits the stream, in which every packet is under 128 bytes.
func (s capturedStream) packets() (packets [][]byte) {
	for b := s.data; len(b) >= 2 && len(b) >= 2+int(b[1]); b = b[2+int(b[1]):] {
		packets = append(packets, b[:2+int(b[1])])
	}
	return packets
}

func (c *capturedConnection) row() (row capturedRow, complete bool) {
	const flagsAt, cleanSession, publish, disconnect, payloadSize = 9, 0x02, 3, 14, 10
	up, down := c.up.packets(), c.down.packets()
	if len(up) == 0 || len(down) == 0 || up[0][flagsAt]&cleanSession != 0 || !bytes.HasSuffix(up[0], []byte("pub")) {
		return row, false
	}
	row.connectBytes = len(up[0]) + len(down[0])
	first, last := len(up[0]), len(up[0]) // the row's part of the client's stream
	for _, p := range up[1:] {
		if complete = p[0]>>4 == disconnect || p[0]>>4 == publish && binary.LittleEndian.Uint32(p[len(p)-payloadSize:]) == 0; complete {
			break
		}
		last, row.packets = last+len(p), row.packets+1
	}
	row.bytes, row.packets = last-first+len(c.down.data)-len(down[0]), row.packets+len(down)-1

	started := false
	for _, s := range c.segments {
		if s.fromClient && s.offset+s.size > last {
			break
		}
		if started = started || s.fromClient && s.offset+s.size > first; started {
			row.segments++
			if s.fromClient && s.resent {
				row.retransmissions++
			}
		}
	}
	return row, complete
}
