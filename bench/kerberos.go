package main

import "drey/test/hadooptest"

// benchmarkKerberosStart has half of the ratio measured without Kerberos as its target.
func benchmarkKerberosStart(b *bench) {
	accepted, _, list := b.compareYARNStarts(b.newYARNSetup(hadooptest.Options{Kerberos: true}), 1)
	for _, r := range []row{accepted, list} {
		r.target = 0
		if plain := b.table.findRow(r.label); plain.baseline != nil {
			r.target = plain.ratio() / 2
		}
		r.label += ", with Kerberos"
		b.table.addRows(r)
	}
}
