package receipt_test

import (
	"fmt"
	"log"
	"os"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

func read[T any](path string, parse func([]byte) (T, error)) T {
	file, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	parsed, err := parse(file)
	if err != nil {
		log.Fatal(err)
	}
	return parsed
}

// Two files are all that it takes. Keep proven.Trust, and pass it for later receipts.
func ExampleVerify() {
	genesis := read("testdata/genesis.json", op.ParseGenesis)
	proven, err := receipt.Verify(read("testdata/state.json", receipt.Parse), genesis, receipt.Trust{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(proven.Kind, "of", proven.Asset)
	// Output: state of a
}
