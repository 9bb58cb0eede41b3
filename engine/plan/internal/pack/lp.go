package pack

// relaxation is the answer to "buy fractions of kinds that together cover a demand".
type relaxation struct {
	// price is the dual price of each resource, and binPrice that of needing one more bin.
	price    Vec
	binPrice float64
	// buys holds the kinds of the optimum, at most one for each constraint; bins sums them.
	buys [Dims + 1]struct {
		kind   int
		amount float64
	}
	bins float64
}

// simplex keeps a tableau between solutions.
type simplex struct{ cells []float64 }

// solve covers demand with at least minBins bins of the listed kinds, by the dual simplex method.
// No bin holds more than ceiling, so room beyond it is worth nothing.
func (s *simplex) solve(kinds []Kind, list []int, demand, ceiling *Vec, minBins float64) (r relaxation) {
	const eps = 1e-9
	var dims, basis [Dims + 1]int
	m := 0
	for d := range demand {
		if demand[d] > 0 {
			dims[m] = d
			m++
		}
	}
	if minBins > 1 {
		dims[m] = Dims
		m++
	}
	n := len(list)
	width := n + m + 1
	s.cells = append(s.cells[:0], make([]float64, (m+1)*width)...)
	row := func(i int) []float64 { return s.cells[i*width : (i+1)*width] }
	costs := row(m)
	for i, d := range dims[:m] {
		cells := row(i)
		for j, k := range list {
			if d == Dims {
				cells[j] = -1 / minBins
			} else {
				cells[j] = -min(kinds[k].Room[d], ceiling[d]) / demand[d]
			}
		}
		cells[n+i], cells[width-1], basis[i] = 1, -1, n+i
	}
	for j, k := range list {
		costs[j] = kinds[k].Cost
	}
	// Every step keeps the prices feasible, so stopping early only loosens them.
	for range 8 * m {
		leave, enter, worst, ratio := -1, -1, -eps, inf
		for i := range m {
			if v := row(i)[width-1]; v < worst {
				leave, worst = i, v
			}
		}
		if leave < 0 {
			break
		}
		pivot := row(leave)
		for j, v := range pivot[:width-1] {
			if v < -eps && costs[j] < ratio*-v {
				enter, ratio = j, costs[j]/-v
			}
		}
		if enter < 0 {
			break
		}
		scale := 1 / pivot[enter]
		for j := range pivot {
			pivot[j] *= scale
		}
		for i := range m + 1 {
			if cells := row(i)[:len(pivot)]; i != leave {
				f := cells[enter]
				for j, v := range pivot {
					cells[j] -= f * v
				}
			}
		}
		basis[leave] = enter
	}
	for i, d := range dims[:m] {
		if dual := max(0, costs[n+i]); d == Dims {
			r.binPrice = dual / minBins
		} else {
			r.price[d] = dual / demand[d]
		}
		if amount := row(i)[width-1]; basis[i] < n && amount > 0 {
			r.buys[i].kind, r.buys[i].amount = list[basis[i]], amount
			r.bins += amount
		}
	}
	return r
}
