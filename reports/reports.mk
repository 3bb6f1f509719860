# DATA holds feature files in features/, and may hold the images of cub200_2010/ and omniglot/.
FEATURES := out/features
SPLITS := base val novel
BACKBONE_resnet18 := timm/resnet18.a1_in1k
BACKBONE_dinov2 := facebook/dinov2-small
BACKBONE_resnet50 := timm/resnet50.a1_in1k
BIRDS := $(if $(wildcard $(DATA)/cub200_2010),$(foreach net,resnet18 dinov2 resnet50,\
	$(SPLITS:%=$(FEATURES)/cub2010-$(net)-%.safetensors)))
CHARACTERS := $(if $(wildcard $(DATA)/omniglot),$(SPLITS:%=$(FEATURES)/omniglot-conv4-%.safetensors))
FOLDERS := --data $(DATA)/features --data $(FEATURES)

reports: $(RUNNABLE) $(BIRDS) $(CHARACTERS)
	$(if $(DATA),,$(error Name the data's folder: make reports DATA=FOLDER))
	$(BIN)/gaussianize plot -o reports/papers/ganatra-figures-1-2.png
	$(BIN)/fewshot run reports/papers.toml $(FOLDERS) -o out/papers
	$(BIN)/fewshot report out/papers -o reports/papers
	$(BIN)/python -m reports.claims papers out/papers -o reports
	$(BIN)/fewshot run reports/rivals.toml $(FOLDERS) -o out/rivals
	$(BIN)/fewshot report out/rivals -o reports/rivals
	$(BIN)/python -m reports.claims rivals out/rivals -o reports
	$(BIN)/fewshot run reports/auto.toml $(FOLDERS) -o out/auto
	$(BIN)/fewshot report out/auto -o reports/auto

$(FEATURES)/cub2010-%.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot extract $(DATA)/cub200_2010 --split $(lastword $(subst -, ,$*)) \
		--backbone $(BACKBONE_$(firstword $(subst -, ,$*))) -o $@

$(FEATURES)/omniglot-conv4-%.safetensors: out/omniglot/best.safetensors
	$(BIN)/fewshot extract $(DATA)/omniglot --split $* --backbone $< -o $@

out/omniglot/best.safetensors: | $(RUNNABLE)
	$(BIN)/fewshot train '$(DATA)/omniglot/base-*' --val '$(DATA)/omniglot/val-*' --arch conv4 \
		--size 28 --augment light --epochs 3 --batch-size 64 -o $(@D)

# USING names a Python that has the packages already, for a machine with no network.
# Status 75 is a stop at the time limit, which is no error.
replicate: $(if $(DATA),$(if $(USING),,$(RUNNABLE)))
	$(if $(DATA),,$(error Name the images: make replicate DATA=FOLDER))
	@$(or $(USING),$(BIN)/python) -m reports.replicate '$(DATA)' \
		$(if $(MINUTES),--minutes $(MINUTES)) $(OPTIONS) || [ $$? = 75 ]
