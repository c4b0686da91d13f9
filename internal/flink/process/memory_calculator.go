package process

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"drey/internal/flink"
)

// unbounded means no upper limit. Sums of it do not overflow.
const unbounded = 1 << 56

// memoryCalculator reads one process's memory settings. It records the first error, so its methods return none.
type memoryCalculator struct {
	role   Role
	config flink.Config
	err    error
}

func (c *memoryCalculator) recordError(format string, args ...any) {
	c.err = cmp.Or(c.err, fmt.Errorf("invalid %s settings: %w", c.role.formatMemoryKey("*"), fmt.Errorf(format, args...)))
}

func (c *memoryCalculator) getSetting(name string) string {
	return c.role.getMemorySetting(c.config, name)
}

func (c *memoryCalculator) hasSetting(name string) bool { return c.getSetting(name) != "" }

func (c *memoryCalculator) getSize(name string, fallback int64) int64 {
	if !c.hasSetting(name) {
		return fallback
	}
	size, err := flink.ParseSize(c.getSetting(name))
	if err != nil {
		c.recordError("%s: %w", c.role.formatMemoryKey(name), err)
	}
	return min(size, unbounded)
}

// getFraction has the precision of Flink's: 0.1 is 0.10000000149.
func (c *memoryCalculator) getFraction(name string, fallback float32) float64 {
	if !c.hasSetting(name) {
		return float64(fallback)
	}
	text := c.getSetting(name)
	fraction, err := strconv.ParseFloat(strings.TrimSpace(text), 32)
	if err == nil && fraction >= 0 && fraction < 1 {
		return fraction
	}
	c.recordError("%s must be at least 0 and below 1, not %q", c.role.formatMemoryKey(name), text)
	return 0
}

// computeRemainder returns the size that total leaves for its last component.
func (c *memoryCalculator) computeRemainder(component string, total, usedSize int64) int64 {
	if usedSize > total {
		c.recordError("a total of %s leaves nothing for %s, as the other parts take %s; raise the total or lower the parts",
			formatMebibytes(total), component, formatMebibytes(usedSize))
	}
	return max(0, total-usedSize)
}

// computeBoundedRemainder is computeRemainder for a component that has bounds.
func (c *memoryCalculator) computeBoundedRemainder(component fractionalComponent, total, usedSize int64) int64 {
	size := c.computeRemainder(component.name, total, usedSize)
	if size < component.minSize || size > component.maxSize {
		c.recordError("the other parts leave %s for %s, outside %s.min and .max; set either a total or its parts",
			formatMebibytes(size), component.name, c.role.formatMemoryKey(component.name))
	}
	return size
}

func (c *memoryCalculator) formatArgs(sizes map[string]int64) []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		args = append(args, "-D", fmt.Sprintf("%s=%db", c.role.formatMemoryKey(name), sizes[name]))
	}
	return args
}

// fractionalComponent is a memory component whose size is a fraction of a total, within bounds.
type fractionalComponent struct {
	name             string
	fraction         float64
	minSize, maxSize int64
}

func (c *memoryCalculator) getFractionalComponent(name string, minSize, maxSize int64) fractionalComponent {
	component := fractionalComponent{name, c.getFraction(name+".fraction", 0.1), c.getSize(name+".min", minSize), c.getSize(name+".max", maxSize)}
	if component.minSize > component.maxSize {
		c.recordError("%s.min (%s) is above .max (%s)", c.role.formatMemoryKey(name), formatMebibytes(component.minSize), formatMebibytes(component.maxSize))
	}
	return component
}

func (c fractionalComponent) computeFromTotal(totalSize int64) int64 {
	return min(max(multiplySize(totalSize, c.fraction), c.minSize), c.maxSize)
}

// computeFromOthers returns the size of the component, given the sum of all the others.
func (c fractionalComponent) computeFromOthers(others int64) int64 {
	c.fraction /= 1 - c.fraction
	return c.computeFromTotal(others)
}

// multiplySize multiplies as Flink does: exactly, by the factor's shortest decimal form, rounding down.
func multiplySize(size int64, factor float64) int64 {
	product, _ := new(big.Rat).SetString(strconv.FormatFloat(factor, 'g', -1, 64))
	product.Mul(product, big.NewRat(size, 1))
	return new(big.Int).Quo(product.Num(), product.Denom()).Int64()
}

func formatMebibytes(size int64) string { return fmt.Sprint(size/mebibyte, "m") }
