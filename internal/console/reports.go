package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli/acct"
)

const accountsPerPage = 100

// measure is a column of the accounts that can be added up, and so charted.
type measure struct {
	Name, Title string
	of          func(client.Account) float64
	isTime      bool
}

func measures() []measure {
	return []measure{
		{"slots", "Slot time", func(a client.Account) float64 { return a.SlotSeconds }, true},
		{"cpu", "CPU time", func(a client.Account) float64 { return a.CPUSeconds }, true},
		{"wait", "Waiting time", func(a client.Account) float64 { return a.WaitSeconds }, true},
		{"jobs", "Jobs", func(a client.Account) float64 { return float64(a.Jobs) }, false},
		{"failed", "Failed jobs", func(a client.Account) float64 { return float64(a.FailedJobs) }, false},
		{"tasks", "Tasks", func(a client.Account) float64 { return float64(a.Tasks) }, false},
	}
}

type report struct {
	Place                place
	Measures             []measure
	Measure              measure
	By, Period           string
	Chart                chart
	Table                table
	Pager                pager
	TotalsCSV, PeriodCSV string
	// Mistake is what is wrong with the form, which stays so that it can be put right.
	Mistake string
}

// accountingQuery reads gf acct's flags from a URL.
func (s *Server) accountingQuery(r *http.Request, flags url.Values) (client.AccountingQuery, error) {
	return acct.ParseQuery(r.Context(), s.cluster, func(name string) (string, bool) {
		value := strings.TrimSpace(flags.Get(name))
		return value, value != ""
	})
}

func (s *Server) accounts(r *http.Request, flags url.Values) (accounts []client.Account, _ acct.Table, _ error) {
	query, err := s.accountingQuery(r, flags)
	if err != nil {
		return nil, nil, err
	}
	for account, err := range s.cluster.Accounting(r.Context(), query) {
		if err != nil {
			return nil, nil, err
		}
		accounts = append(accounts, account)
	}
	return accounts, acct.NewTable(query.By), nil
}

func (s *Server) reports(r *http.Request) (view, error) {
	at := placeOf(r)
	choice := func(name string, options ...string) string {
		return options[max(0, slices.Index(options, at.Get(name)))]
	}
	page := report{Place: at, Measures: measures(), By: choice("by", "user", "queue"), Period: choice("period", "day", "month")}
	page.Measure = page.Measures[max(0, slices.IndexFunc(page.Measures, func(m measure) bool { return m.Name == at.Get("measure") }))]
	flags := func(by string) url.Values {
		return url.Values{"by": {by}, "since": {at.Get("since")}, "until": {at.Get("until")}, "user": {at.Get("user")}, "queue": {at.Get("queue")}}
	}
	inAll, inPeriods := flags(page.By), flags(page.Period+","+page.By)
	page.TotalsCSV, page.PeriodCSV = "acct.csv?"+inAll.Encode(), "acct.csv?"+inPeriods.Encode()
	totals, columns, err := s.accounts(r, inAll)
	var periods []client.Account
	if err == nil {
		periods, _, err = s.accounts(r, inPeriods)
	}
	switch {
	case err != nil && troubleOf(err).Status != http.StatusBadRequest:
		return view{}, err
	case err != nil:
		page.Mistake = troubleOf(err).Message
	case len(totals) > 0 && len(periods) > 0:
		slices.SortStableFunc(totals, func(a, b client.Account) int { return cmp.Compare(page.Measure.of(b), page.Measure.of(a)) })
		page.Chart = chartOf(page.Measure, totals, periods, page.Period == "month")
		totals, page.Pager = paged(at, "page", accountsPerPage, totals)
		page.Table.Header = columns.Header()
		for _, account := range totals {
			page.Table.Rows = append(page.Table.Rows, columns.Cells(account))
		}
	}
	return view{"reports", page, "Reports", 10 * live}, nil
}

// accountsCSV is gf acct --csv.
func (s *Server) accountsCSV(d *download, r *http.Request) error {
	query, err := s.accountingQuery(r, r.URL.Query())
	if err != nil {
		return err
	}
	d.saveAs("acct.csv")
	return acct.NewTable(query.By).WriteCSV(d, s.cluster.Accounting(r.Context(), query))
}
