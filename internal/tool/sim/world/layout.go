package world

// This file places the brokers.

import (
	"cmp"
	_ "embed"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/geo"
)

// MaxBrokers is about as many as the cities have room for.
const MaxBrokers = 512

//go:embed cities.csv
var citiesCSV string

func readCities() ([]Broker, error) {
	rows, err := csv.NewReader(strings.NewReader(citiesCSV)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read the cities: %w", err)
	}
	var cities []Broker
	for _, row := range rows[1:] { // id,name,iso2,lat,lon,population
		lat, badLat := strconv.ParseFloat(row[3], 64)
		lon, badLon := strconv.ParseFloat(row[4], 64)
		population, badPopulation := strconv.Atoi(row[5])
		place, badPlace := geo.At(lat, lon)
		if err := errors.Join(badLat, badLon, badPopulation, badPlace); err != nil {
			return nil, fmt.Errorf("read the city %s: %w", row[1], err)
		}
		cities = append(cities, Broker{Name: row[1] + "-" + row[0], Place: place, population: population})
	}
	return cities, nil
}

// inCities picks cities at random, those of a million people first, and divides the Earth among them.
func inCities(n int, random *rand.Rand) ([]Broker, error) {
	const large, fewBrokers = 1_000_000, 64
	cities, err := readCities()
	if err != nil {
		return nil, err
	}
	random.Shuffle(len(cities), func(i, j int) { cities[i], cities[j] = cities[j], cities[i] })
	slices.SortStableFunc(cities, func(a, b Broker) int {
		return cmp.Compare(min(b.population/large, 1), min(a.population/large, 1))
	})
	g := &grid{side: 2}
	if n <= fewBrokers {
		g.side = 6
	}
	var brokers []Broker
	for _, city := range cities {
		if slices.ContainsFunc(brokers, func(b Broker) bool { return g.crowded(b.Place, city.Place) }) {
			continue
		}
		if brokers = append(brokers, city); len(brokers) == n {
			g.divide(brokers)
			return brokers, nil
		}
	}
	return nil, fmt.Errorf("only %d cities are far enough apart: ask for fewer brokers", len(brokers))
}

// threeAreas is where the authors ran their experiments.
func threeAreas() []Broker {
	site := func(name string, lat, lon, degrees float64) Broker {
		centre, radius := valid(geo.At(lat, lon)), degrees*degree
		return Broker{Name: name, Place: centre, population: 1, Area: disc{valid(geo.Circle(centre, radius)), centre, radius}}
	}
	return []Broker{site("Columbus", 39.96, -83.00, 5), site("Frankfurt", 50.11, 8.68, 2.1), site("Paris", 48.86, 2.35, 2.1)}
}

// disc is a round Area.
type disc struct {
	*geo.Fence
	centre *geo.Place
	radius float64
}

func (d disc) anywhere(random *rand.Rand) *geo.Place {
	return travel(d.centre, random.Float64()*2*math.Pi, d.radius*math.Sqrt(random.Float64()))
}

// travel is the place some metres from a start, on a heading in radians.
func travel(start *geo.Place, heading, metres float64) *geo.Place {
	from := start.Point()
	x := from.Ortho()
	way := x.Mul(math.Cos(heading)).Add(from.Cross(x).Mul(math.Sin(heading)))
	sin, cos := math.Sincos(metres / geo.EarthRadius)
	from.Vector = from.Mul(cos).Add(way.Mul(sin))
	return geo.AtPoint(from)
}

// Cloud is where the Broadcast Groups strategy has its central broker.
func Cloud() *geo.Place { return valid(geo.At(39.02, -77.46)) }

// Leaders returns the index of each broker's leader in the Broadcast Groups strategy. Brokers become leaders by falling
// count of clients, unless they are within 100 ms of one. The others join the nearest.
func Leaders(brokers []Broker) []int {
	const apart = 100
	byClients := make([]int, len(brokers))
	for i := range byClients {
		byClients[i] = i
	}
	slices.SortStableFunc(byClients, func(a, b int) int { return cmp.Compare(brokers[b].Clients, brokers[a].Clients) })
	var leaders []int
	for _, b := range byClients {
		if !slices.ContainsFunc(leaders, func(l int) bool { return Delay(brokers[b].Place, brokers[l].Place) <= apart }) {
			leaders = append(leaders, b)
		}
	}
	of := make([]int, len(brokers))
	for i, b := range brokers {
		of[i] = slices.MinFunc(leaders, func(k, l int) int {
			return cmp.Compare(b.Place.Distance(brokers[k].Place), b.Place.Distance(brokers[l].Place))
		})
	}
	return of
}
