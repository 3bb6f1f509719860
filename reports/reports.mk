# DATA may hold feature files in features/, CLINC's requests in text/clinc.csv, and the images of
# cub200_2010/, omniglot/, mini_imagenet/ and grocery/. named_texts.py lists its other folders.
FEATURES := out/features
SPLITS := base val novel
BACKBONE_resnet18 := timm/resnet18.a1_in1k
BACKBONE_dinov2 := facebook/dinov2-small
BACKBONE_resnet50 := timm/resnet50.a1_in1k
BIRDS := $(if $(wildcard $(DATA)/cub200_2010),$(foreach net,resnet18 dinov2 resnet50,\
	$(SPLITS:%=$(FEATURES)/cub2010-$(net)-%.safetensors)))
CHARACTERS := $(if $(wildcard $(DATA)/omniglot),$(SPLITS:%=$(FEATURES)/omniglot-conv4-%.safetensors))
FOLDERS := --data $(DATA)/features --data $(FEATURES)

# A feature file in DATA is used as it is. Any other is built.
found = $(or $(wildcard $(DATA)/features/$1),$(FEATURES)/$1)
val_and_base = $(foreach split,val base,$(call found,$(subst %,$(split),$1)))
AUTO_SETS := mini-small-%.npz cub2010-resnet18-%.safetensors clinc-minilm-%.npz \
	omniglot-conv4-%.safetensors
LABELLING_FILES := $(foreach name,cub2010-resnet18-val.safetensors cub2010-dinov2-val.safetensors \
	mini-dinov2-val.safetensors mini-small-val.npz clinc-minilm-val.npz,$(call found,$(name)))
NPZ_SETS := $(SPLITS:%=clinc-minilm-%) $(SPLITS:%=mini-small-%)
MINI_SMALL_TRAINING := --arch resnet10 --size 64 --epochs 20
IMAGES_A_CLASS_base := 100
IMAGES_A_CLASS_val := 120
IMAGES_A_CLASS_novel := 300
BACKBONE_clip := openai/clip-vit-base-patch32
BACKBONE_siglip := google/siglip2-base-patch16-224
BACKBONE_named := sentence-transformers/all-MiniLM-L6-v2
BACKBONE_multilingual := sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
# SET-BACKBONE-SPLIT, with embedded class names. The first list fits the weights of names, and has
# the birds and vegetables twice, since the sets of photos are few.
NAMED_TEXTS := clinc topics banking commands scenarios emotion emotion_described sentiment news \
	news_described questions sms sms_described
NAMED_FOR_FITTING := $(foreach time,1 2,birds-clip-val vegetables-clip-val) mini-clip-val \
	mini-clip-base clinc-named-base $(NAMED_TEXTS:%=%-named-val) \
	commands-multilingual-val emotion-multilingual-val
NAMED_SETS := $(sort $(NAMED_FOR_FITTING)) vegetables-siglip-val flights-named-val \
	snippets-named-val birds-clip-novel fruit-clip-novel mini-clip-novel clinc-named-novel
named = $(foreach set,$1,$(call found,$(set).safetensors))
part = $(word $1,$(subst -, ,$*))

.PHONY: constants named-features mini-dinov2-val $(NPZ_SETS)
ifeq ($(DATA),)
$(foreach goal,$(filter reports constants named-features mini-dinov2-val $(NPZ_SETS),$(MAKECMDGOALS)),\
	$(error Name the data's folder: make $(goal) DATA=FOLDER))
endif

claims = $(BIN)/fewshot run reports/$1.toml $(FOLDERS) -o out/$1 && \
	$(BIN)/fewshot report out/$1 -o reports/$1 && $(BIN)/python -m reports.claims $1 out/$1 -o reports

reports: $(RUNNABLE) $(BIRDS) $(CHARACTERS)
	$(BIN)/gaussianize plot -o reports/papers/ganatra-figures-1-2.png
	$(BIN)/fewshot run reports/papers.toml $(FOLDERS) -o out/papers
	$(BIN)/fewshot report out/papers -o reports/papers
	$(BIN)/python -m reports.claims papers out/papers -o reports
	$(BIN)/fewshot run reports/rivals.toml $(FOLDERS) -o out/rivals
	$(BIN)/fewshot report out/rivals -o reports/rivals
	$(BIN)/python -m reports.claims rivals out/rivals -o reports
	$(call claims,readings)
	$(if $(wildcard $(call named,birds-clip-novel)),$(call claims,names))
	$(BIN)/fewshot run reports/auto.toml $(FOLDERS) -o out/auto
	$(BIN)/fewshot report out/auto -o reports/auto

# It rewrites the constants in the package, which changes every result that depends on them.
constants: $(RUNNABLE) $(foreach set,$(AUTO_SETS),$(call val_and_base,$(set))) $(LABELLING_FILES)
	$(BIN)/python -m reports.fit_auto --write \
		$(foreach set,$(AUTO_SETS),--features $(call val_and_base,$(set)))
	$(BIN)/python -m benchmarks.labels_fit $(LABELLING_FILES)
	$(if $(wildcard $(call named,birds-clip-val)),\
		$(BIN)/python -m benchmarks.names_fit $(call named,$(NAMED_FOR_FITTING)))

named-features: $(call named,$(NAMED_SETS))

$(NAMED_SETS:%=$(FEATURES)/%.safetensors): $(FEATURES)/%.safetensors: | $(RUNNABLE)
	$(BIN)/python -m reports.named_sets $(call part,1) $(call part,3) $(DATA) -o out/items/$*
	$(BIN)/fewshot extract out/items/$* --backbone $(BACKBONE_$(call part,2)) -o $@

$(NPZ_SETS): %: $(FEATURES)/%.npz
mini-dinov2-val: $(FEATURES)/mini-dinov2-val.safetensors

$(FEATURES)/clinc-minilm-%.npz: | $(RUNNABLE)
	$(BIN)/python -m reports.feature_sets clinc $(DATA)/text/clinc.csv --split $* -o $@

$(FEATURES)/mini-small-%.npz: out/mini-small/best.safetensors
	$(BIN)/fewshot extract $(DATA)/mini_imagenet --split $* --backbone $< -o $(<D)/$*.safetensors
	$(BIN)/python -m reports.feature_sets subset $(<D)/$*.safetensors \
		--per-class $(IMAGES_A_CLASS_$*) -o $@

out/mini-small/best.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot train $(DATA)/mini_imagenet --val $(DATA)/mini_imagenet $(MINI_SMALL_TRAINING) \
		-o $(@D)

$(FEATURES)/mini-dinov2-val.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot extract $(DATA)/mini_imagenet --split val --backbone $(BACKBONE_dinov2) -o $@

$(FEATURES)/cub2010-%.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot extract $(DATA)/cub200_2010 --split $(lastword $(subst -, ,$*)) \
		--backbone $(BACKBONE_$(firstword $(subst -, ,$*))) -o $@

$(FEATURES)/omniglot-conv4-%.safetensors: out/omniglot/best.safetensors
	$(BIN)/fewshot extract $(DATA)/omniglot --split $* --backbone $< -o $@

out/omniglot/best.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot train '$(DATA)/omniglot/base-*' --val '$(DATA)/omniglot/val-*' --arch conv4 \
		--size 28 --augment light --epochs 3 --batch-size 64 -o $(@D)

# Status 75 is a stop at the time limit, which is no error.
replicate: $(if $(DATA),$(if $(USING),,$(RUNNABLE)))
	$(if $(DATA),,$(error Name the images: make replicate DATA=FOLDER))
	@$(READY_PYTHON) -m reports.replicate '$(DATA)' \
		$(if $(MINUTES),--minutes $(MINUTES)) $(OPTIONS) || [ $$? = 75 ]
