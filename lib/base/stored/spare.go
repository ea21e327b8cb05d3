package stored

import "leadline/lib/base/disk"

// Some files hold what no hook can work out again, or what is needed when none
// can run. Each of those has a spare beside it.

func spareOf(path string) string { return path + ".spare" }

// SaveWithSpare is Save, to the file and then to its spare.
func SaveWithSpare[T any](path string, value T) error {
	if err := Save(path, value); err != nil {
		return err
	}
	return Save(spareOf(path), value)
}

// LoadOrSpare is Load, from the spare if the file is damaged or gone.
func LoadOrSpare[T any](path string) (value T, found bool, err error) {
	value, found, err = Load[T](path)
	if Damaged(err) || !disk.Exists(path) {
		if spare, kept, _ := Load[T](spareOf(path)); kept {
			return spare, true, nil
		}
	}
	return value, found, err
}
