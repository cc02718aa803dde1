package launch

// Load counts the jobs that are not over, by whether any task of theirs is running, and those tasks.
type Load struct{ Waiting, Running, Tasks int }

// Load returns the present one.
func (c *Coordinator) Load() (Load, error) {
	var load Load
	if err := c.ask(func() error {
		for _, j := range c.jobs {
			if load.Tasks += len(j.attempts); len(j.attempts) > 0 {
				load.Running++
			} else if !j.over {
				load.Waiting++
			}
		}
		return nil
	}); err != nil {
		return Load{}, err
	}
	return load, nil
}
