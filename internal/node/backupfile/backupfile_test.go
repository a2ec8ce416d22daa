package backupfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

const goldenHeader = `{"taken":"2026-01-05T08:00:00Z","version":"1.0.0","store_format":1,"height":97,"seq":812,` +
	`"nodes":[{"name":"hub","key":"AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA","mesh":"","validator":true}],` +
	`"card":"Y2FyZA==","genesis":"Z2VuZXNpcw==","config":null,"seeds":["hub:7883"]}`

// goldenContent is what the frames of goldenFile unpack to. Another release of the compressor may pack it otherwise.
const goldenContent = "\x8f\x02" + goldenHeader + "\x01\x01a\x03one\x01b\x00\x00" + "\x02\x00" + "\x03\x01c\x03two\x00"

const goldenFile = "" +
	"77617962696c6c206261636b757020310a000000e328b52ffd40002600c50600129033282081a8030f801154d096243f8ac5cb167b890d83b9b4dc337d513157" +
	"0f98735da21ee101de18b6058a8454465a18e5a028d1d251327059268c07388e82a3acfa824fa76efabdae2cf229ab11a5f4fdf340a4060305284b70d0f9d4a2" +
	"1d9bfafe791e1429700be74f134a5fc6a4b359f953563859177c7c7f7e451bfbfebdf70edef991767c1f65d5f98dc178c9824f7b92f1eb1a870fa0e95741c0af" +
	"156575f56df815625336187aca4abf6f899668ce8fd2a2b31fdf43ad716bec34048186681a62c035777e6c07ac971c02040154190221bf0354ac5e44561ec1b6" +
	"2eea7cc8e685673bb595b01bc8c674210e4adf2090d9da0f00000000554cf87fd166713028039f7fc5182cd92b2401e9c2064d7fea0e4f0e453db1c4"

type row struct{ key, value string }

func sample() (*Header, [][]row) {
	return &Header{
		Taken: time.Date(2026, 1, 5, 8, 0, 0, 0, time.UTC), Version: "1.0.0", StoreFormat: 1, Height: 97, Seq: 812,
		Nodes: []Node{{Name: "hub", Key: [32]byte{1}, Validator: true}},
		Card:  []byte("card"), Genesis: []byte("genesis"), Seeds: []string{"hub:7883"},
	}, [][]row{{{"a", "one"}, {"b", ""}}, nil, {{"c", "two"}}}
}

func encode(t testing.TB, header *Header, sections [][]row) []byte {
	var all []store.Rows
	for _, rows := range sections {
		all = append(all, func(visit func(key, value []byte) error) (err error) {
			for _, r := range rows {
				err = errors.Join(err, visit([]byte(r.key), []byte(r.value)))
			}
			return err
		})
	}
	var file bytes.Buffer
	if err := Write(&file, header, all...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func decode(file []byte) (_ *Header, sections [][]row, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, nil, err
	}
	err = r.Sections(func(section Section, rows store.Rows) error {
		sections = append(sections, nil)
		return rows(func(key, value []byte) error {
			sections[section-Broker] = append(sections[section-Broker], row{string(key), string(value)})
			return nil
		})
	})
	return &r.Header, sections, err
}

// framed gives any content the right sums.
func framed(t testing.TB, content string) []byte {
	var file bytes.Buffer
	w, err := newFrameWriter(&file)
	if err = errors.Join(err, w.write([]byte(content)), w.close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func golden(t testing.TB) []byte {
	file, err := hex.DecodeString(goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestGoldenBytes(t *testing.T) {
	header, sections := sample()
	if gotHeader, got, err := decode(golden(t)); err != nil || !reflect.DeepEqual(gotHeader, header) || !reflect.DeepEqual(got, sections) {
		t.Errorf("read %+v and %q: %v", gotHeader, got, err)
	}
	if got := encode(t, header, sections); !bytes.Equal(got, framed(t, goldenContent)) {
		t.Errorf("wrote other content: %x", got)
	}
}

func TestEveryCutAndChangedByteIsRefused(t *testing.T) {
	file := golden(t)
	for i := range file {
		changed := slices.Clone(file)
		changed[i] ^= 0x10
		for _, bad := range [][]byte{file[:i], changed, append(slices.Clone(file), file[i])} {
			if _, err := Check(bytes.NewReader(bad)); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotABackup) {
				t.Fatalf("at byte %d: %v", i, err)
			}
		}
	}
}

func TestRightSumsDoNotExcuseWrongContent(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		want    error
	}{
		"no blocks":          {strings.TrimSuffix(goldenContent, "\x03\x01c\x03two\x00"), ErrDamaged},
		"an open section":    {goldenContent + "\x04", ErrDamaged},
		"a section too many": {goldenContent + "\x04\x00\x05\x00\x06\x00", ErrDamaged},
		"files alone":        {goldenContent + "\x05\x00", nil},
		"a value that lies":  {goldenContent + "\x04\x01k\xff\xff\xff\xff\x07", ErrDamaged},
		"newer stores":       {strings.Replace(goldenContent, `"store_format":1`, `"store_format":9`, 1), ErrTooNew},
		"an audit trail":     {goldenContent + "\x04\x00", nil},
	} {
		if _, _, err := decode(framed(t, c.content)); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRowsSpanFrames(t *testing.T) {
	noise := make([]byte, 2*frameBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	header, sections := sample()
	sections = append(sections, []row{{"large", string(noise)}, {"small", "x"}})
	if _, got, err := decode(encode(t, header, sections)); err != nil || !reflect.DeepEqual(got, sections) {
		t.Errorf("read other rows: %v", err)
	}
}

func TestMemoryDoesNotGrowWithTheBackup(t *testing.T) {
	const size = 128 << 20
	value := make([]byte, 64<<10)
	rows := func(visit func(key, value []byte) error) (err error) {
		for i := 0; i < size/4/len(value) && err == nil; i++ {
			err = visit([]byte("key"), value)
		}
		return err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	from, to := io.Pipe()
	go func() { to.CloseWithError(Write(to, &Header{}, rows, rows, rows, rows)) }()
	_, err := Check(from)
	if runtime.ReadMemStats(&after); err != nil || after.TotalAlloc-before.TotalAlloc > size/4 {
		t.Errorf("allocated %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

// FuzzRead takes its input as a file, and as the content of one with right sums.
func FuzzRead(f *testing.F) {
	f.Add(golden(f))
	f.Add([]byte(goldenContent))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, framed(t, string(input))} {
			header, sections, err := decode(file)
			if err != nil {
				if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotABackup) && !errors.Is(err, ErrTooNew) {
					t.Fatalf("an error of no known kind: %v", err)
				}
				continue
			}
			header.Taken = time.Time{} // JSON reads some zones that it does not write.
			if _, again, err := decode(encode(t, header, sections)); err != nil || !reflect.DeepEqual(again, sections) {
				t.Fatalf("%q came back as %q: %v", sections, again, err)
			}
		}
	})
}
