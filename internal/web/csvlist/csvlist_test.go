package csvlist

import (
	"bytes"
	"encoding/csv"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

func TestNoCellIsAFormula(t *testing.T) {
	for _, formula := range []string{"=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\u00a0=1", "＝1", `=HYPERLINK("a","b")`, "'=1"} {
		var file bytes.Buffer
		w := Assets(&file)
		assert.NoError(t, w.Write(&op.Asset{Asset: formula, Type: "a,=b", State: formula, Parent: formula, Data: []byte("-1"), Location: &op.Location{Lon: -5e8}}))
		assert.NoError(t, w.Flush())
		rows := assert.Must(csv.NewReader(&file).ReadAll())
		cells := map[string]string{}
		for i, heading := range rows[0] {
			cells[heading] = rows[1][i]
		}
		assert.DeepEqual(t, []string{cells["asset"], cells["state"], cells["parent"]}, []string{"'" + formula, "'" + formula, "'" + formula})
		assert.DeepEqual(t, []string{cells["type"], cells["data"], cells["lon"]}, []string{"a,=b", "'-1", "-0.5"})
	}
}
