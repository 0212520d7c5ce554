package iaas

type imageScope string

const (
	publicScope imageScope = "public"
	localScope  imageScope = "local"
)

type image struct {
	resource
	Status      string      `json:"status"`
	Scope       imageScope  `json:"scope"`
	DiskFormat  string      `json:"diskFormat"`
	MinDiskSize int         `json:"minDiskSize"`
	Config      imageConfig `json:"config"`
}

type imageConfig struct {
	Architecture    string  `json:"architecture,omitempty"`
	BootMenu        bool    `json:"bootMenu"`
	CDROMBus        *string `json:"cdromBus,omitempty" api:"nullable"`
	DiskBus         *string `json:"diskBus,omitempty" api:"nullable"`
	NICModel        *string `json:"nicModel,omitempty" api:"nullable"`
	OperatingSystem string  `json:"operatingSystem,omitempty"`
	Distro          *string `json:"operatingSystemDistro,omitempty" api:"nullable"`
	Version         *string `json:"operatingSystemVersion,omitempty" api:"nullable"`
	RescueBus       *string `json:"rescueBus,omitempty" api:"nullable"`
	RescueDevice    *string `json:"rescueDevice,omitempty" api:"nullable"`
	SecureBoot      bool    `json:"secureBoot"`
	UEFI            bool    `json:"uefi"`
	VideoModel      *string `json:"videoModel,omitempty" api:"nullable"`
	VirtioSCSI      bool    `json:"virtioScsi"`
}

func newImage(res resource, scope imageScope, minDiskGiB int) *image {
	return &image{res, "AVAILABLE", scope, "qcow2", minDiskGiB, imageConfig{Architecture: "x86", OperatingSystem: "linux", UEFI: true}}
}

// listImages needs "all" to show public images. Guess: that is the narrowest reading of the flag.
func (w *world) listImages(r *request) reply {
	return listOf(r, w.images.where(func(i *image) bool { return r.flag("all") || i.Scope == localScope }), asIs)
}

func (w *world) getImage(r *request) reply { return getOf(&w.images, r.params["imageId"], asIs) }
