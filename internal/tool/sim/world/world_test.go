package world

import (
	"encoding/csv"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
)

// authors reads the rows of a table from the authors' published set-up, which is not ours to ship.
func authors(t *testing.T, name string) [][]string {
	t.Helper()
	dir := os.Getenv("WAYBILL_DISGB_DATA")
	text, err := os.ReadFile(filepath.Join(dir, name))
	if dir == "" || errors.Is(err, fs.ErrNotExist) {
		t.Skipf("set WAYBILL_DISGB_DATA to a directory that holds %s", name)
	}
	return valid(csv.NewReader(strings.NewReader(string(valid(text, err)))).ReadAll())[1:]
}

func number(text string) float64 { return valid(strconv.ParseFloat(text, 64)) }

func authorsBrokers(t *testing.T) (brokers []Broker, leaders []string) {
	t.Helper()
	for _, row := range authors(t, "disgb-25-brokers.csv") { // broker,lat,lon,bg_leader
		brokers = append(brokers, Broker{Name: row[0], Place: valid(geo.At(number(row[1]), number(row[2])))})
		leaders = append(leaders, row[3])
	}
	return brokers, leaders
}

func TestCellOwnersEqualTheAuthors(t *testing.T) {
	brokers, _ := authorsBrokers(t)
	g := &grid{side: 6}
	g.divide(brokers)
	rows := authors(t, "disgb-25-fields-6deg.csv") // south,west,broker
	if len(rows) != len(g.owners) {
		t.Fatalf("they have %d cells, we have %d", len(rows), len(g.owners))
	}
	for _, row := range rows {
		centre := g.centre(cell{number(row[0]), number(row[1])})
		if ours := brokers[slices.IndexFunc(brokers, func(b Broker) bool { return b.Area.Contains(centre) })]; ours.Name != row[2] {
			t.Errorf("%v belongs to %s here", row, ours.Name)
		}
	}
}

// The table has no counts of clients, so the test ranks the authors' leaders first. The rule must still accept each of
// them, make no other a leader, and give every broker the same one.
func TestLeadersEqualTheAuthors(t *testing.T) {
	brokers, want := authorsBrokers(t)
	for i, b := range brokers {
		if b.Name == want[i] {
			brokers[i].Clients = 1
		}
	}
	for i, leader := range Leaders(brokers) {
		if brokers[leader].Name != want[i] {
			t.Errorf("%s follows %s, want %s", brokers[i].Name, brokers[leader].Name, want[i])
		}
	}
}

func TestLeadersGoByClientsAndDistance(t *testing.T) {
	var brokers []Broker
	for i, clients := range []int{1, 9, 2, 3} { // A degree is 2.34 ms.
		brokers = append(brokers, Broker{Place: valid(geo.At(0, []float64{0, 30, 65, 80}[i])), Clients: clients})
	}
	if got := Leaders(brokers); !slices.Equal(got, []int{1, 1, 3, 3}) {
		t.Errorf("got %v", got)
	}
}

func TestTerritoriesAgreeWithTheirCells(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	brokers := valid(inCities(25, random))
	for range 300 {
		centre := valid(geo.At(random.Float64()*180-90, random.Float64()*360-180))
		degrees := random.Float64() * 30
		for _, b := range brokers {
			area, _ := b.Area.(*territory)
			want := slices.ContainsFunc(area.cells, func(c cell) bool {
				box := s2.RectFromLatLng(s2.LatLngFromDegrees(c.south, c.west)).AddPoint(s2.LatLngFromDegrees(c.south+6, c.west+6))
				return box.DistanceToLatLng(s2.LatLngFromPoint(centre.Point())) <= s1.Angle(degrees)*s1.Degree
			})
			if area.Intersects(valid(geo.Circle(centre, degrees*degree))) != want {
				t.Fatalf("%v degrees around %v should meet %s: %v", degrees, centre, b.Name, want)
			}
		}
	}
}

func TestTheMostBrokersFit(t *testing.T) {
	for _, n := range []int{64, MaxBrokers} {
		for _, b := range valid(inCities(n, rand.New(rand.NewPCG(1, 0)))) {
			if !b.Area.Contains(b.Place) {
				t.Errorf("%s of %d lies outside its area", b.Name, n)
			}
		}
	}
}

func TestVehiclesDoAsMuchAsTheAuthors(t *testing.T) {
	const clients = 2000
	w := valid(Scenarios()[0].Build(25, clients, 1))
	var done [3]float64
	for _, s := range w.Steps {
		if done[s.Action]++; s.Action == Move && !w.Brokers[s.Broker].Area.Contains(s.Place) {
			t.Fatalf("client %d has left its area", s.Client)
		}
	}
	events, subscriptions := done[Publish]/clients, done[Move]*MaxSubscriptions/clients
	if math.Round(events) != 6 || math.Round(subscriptions) != 8 {
		t.Errorf("a client has %v events and %v subscriptions", events, subscriptions)
	}
}
