package apis

import (
	"fmt"
	"math"
)

// Price is US dollars an hour. The price of an offering is 0 when it is unknown.
type Price float64

// HoursPerMonth is the month that Azure's price lists use.
const HoursPerMonth = 730

// Round drops the noise that adding floats leaves. Azure's prices have six decimals.
func (p Price) Round() Price { return Price(math.Round(float64(p)*1e6) / 1e6) }

// Exceeds reports whether p is dearer than limit by more than such noise.
func (p Price) Exceeds(limit Price) bool { return p.Round() > limit.Round() }

// String gives "$0.322/h", with two decimals from $10.
func (p Price) String() string {
	switch {
	case p.Round() < 0:
		return "-" + (-p).String()
	case p >= 10:
		return fmt.Sprintf("$%.2f/h", float64(p))
	}
	return fmt.Sprintf("$%.3f/h", math.Abs(float64(p)))
}

// Offering is one way to buy a node.
type Offering struct {
	InstanceType string `json:"instanceType"`
	// Zone is the zone label, such as westus2-1, or 0 for a VM without a zone.
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
	PricePerHour Price  `json:"pricePerHour"`
}
